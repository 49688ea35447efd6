from assign.api.endpoints import Call, Router
from assign.services.access.roles import Permission
from assign.services.config import store_settings
from assign.services.config.records import StoreSettings
from assign.services.config.store_settings import StoreSettingsChange

route = Router("Approvals")


@route("GET /v1/settings", Permission.READ)
def get_settings(call: Call) -> StoreSettings:
    """The store's name, and whether it requires approval."""
    return store_settings.get_settings(call.database)


@route("PATCH /v1/settings", Permission.ADMINISTER)
def change_settings(call: Call, body: StoreSettingsChange) -> StoreSettings:
    """Name the store, or require approval of changes to what users get."""
    return store_settings.change_settings(call.database, call.actor, body)

"""Settings, read from `ASSIGN_*` environment variables."""

import json
import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from assign.errors import Invalid

_Days = Annotated[int, Field(ge=1, le=36_500)]
_Rate = Annotated[int, Field(ge=10, le=1_000_000)]


def _origin(url: str) -> str:
    if not re.fullmatch(r"https?://[\w.:\[\]-]+/?", url, re.ASCII):
        raise ValueError("must look like https://assign.example.com, with no path")
    return url.rstrip("/")


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _issuer(url: str) -> str:
    if not re.fullmatch(
        r"(https://[^\s/?#]+|http://(localhost|127.0.0.1)(:\d+)?)(/[^\s?#]*)?", url
    ):
        raise ValueError("must look like https://login.example.com")
    return url.removesuffix("/.well-known/openid-configuration")


def _split_names(value: object) -> object:
    """At commas alone, as a name may hold spaces. A JSON list is for names that hold commas."""
    if not isinstance(value, str):
        return value
    return (
        json.loads(value) if value[0] == "[" else [*filter(None, map(str.strip, value.split(",")))]
    )


_Groups = Annotated[frozenset[str], NoDecode, BeforeValidator(_split_names)]
_Networks = Annotated[tuple[IPvAnyNetwork, ...], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ASSIGN_", env_ignore_empty=True)

    data_dir: Path = Path("assign-data")
    database_url: str | None = None
    # With these, commands work through that server. `serve` reads neither.
    url: str | None = None
    token: SecretStr | None = None
    public_url: Annotated[str, AfterValidator(_origin)] | None = None
    trusted_proxies: _Networks = ()
    webhook_networks: _Networks = ()
    public_metrics: bool = False
    browser_address_rate: _Rate = 50
    browser_token_rate: _Rate = 1_000
    hold_events_seconds: Annotated[int, Field(ge=1, le=30 * 86_400)] = 900
    keep_exposures_days: _Days | None = None
    keep_samples_days: _Days | None = None
    oidc_issuer: Annotated[str, AfterValidator(_issuer)] | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: str | None = None
    oidc_groups_claim: str = "groups"
    oidc_admin_groups: _Groups = frozenset()
    oidc_editor_groups: _Groups = frozenset()
    oidc_reviewer_groups: _Groups = frozenset()
    oidc_trust_emails: bool = False
    oidc_keep_passwords: bool = False
    oidc_session_minutes: Annotated[int, Field(ge=1, le=1_440)] = 60
    oidc_token_days: _Days = 30

    @property
    def has_passwords(self) -> bool:
        return not self.oidc_issuer or self.oidc_keep_passwords

    @model_validator(mode="after")
    def _check_single_sign_on(self) -> Self:
        given = sorted(name for name in self.model_fields_set if name.startswith("oidc_"))
        for needed in ("oidc_issuer", "oidc_client_id", "oidc_admin_groups") if given else ():
            if not getattr(self, needed):
                problem = f"is required, as ASSIGN_{given[0].upper()} is set"
                raise Invalid(problem, field=f"ASSIGN_{needed.upper()}")
        return self


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        raise Invalid(message, field=f"ASSIGN_{first['loc'][0]}".upper()) from error

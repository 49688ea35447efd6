"""Settings, read from `ASSIGN_*` environment variables."""

from pathlib import Path

from pydantic import ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from assign.errors import Invalid


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ASSIGN_", env_ignore_empty=True)

    data_dir: Path = Path("assign-data")
    database_url: str | None = None


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        raise Invalid(first["msg"], field=f"ASSIGN_{first['loc'][0]}".upper()) from error

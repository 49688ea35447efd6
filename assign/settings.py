"""Settings, read from `ASSIGN_*` environment variables."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    SecretStr,
    ValidationError,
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


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        raise Invalid(message, field=f"ASSIGN_{first['loc'][0]}".upper()) from error

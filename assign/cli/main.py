"""The entry point. A subcommand is imported when it runs, so file tools load no server code."""

import gc
import importlib
import pkgutil
from typing import Any

import click

from assign import SDK_VERSION
from assign.cli import commands
from assign.errors import AssignError

VERSION = "0.1.0"

# A trailing underscore lets a module carry a keyword's name.
_MODULES = {found.name.rstrip("_"): found.name for found in pkgutil.iter_modules(commands.__path__)}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        # Looking for garbage among what is imported would take a third of the time to start.
        gc.disable()
        module = importlib.import_module(f"{commands.__name__}.{_MODULES[cmd_name]}")
        gc.freeze()
        gc.enable()
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        if SDK_VERSION != VERSION:
            raise click.ClickException(
                f"ab-assign-sdk {SDK_VERSION} has overwritten files of ab-assign {VERSION}. "
                "Uninstall both, then install ab-assign alone, which includes the SDK"
            )
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly when the reader of a pipe has had enough.
        except (AssignError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION)
def main() -> None:
    """Assign users to experiment groups, and audit what they did."""

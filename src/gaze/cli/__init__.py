"""The `gaze` command. Each command has a file, which imports what it needs only when it runs."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Annotated

import typer

from gaze._util.process import configure_process
from gaze.exceptions import GazeError, InputError, MissingExtraError, ModelSetupError
from gaze.version import __version__

COMMANDS = (
    "demo",
    "analyze",
    "batch",
    "inspect",
    "search",
    "index",
    "cases",
    "eval",
    "score",
    "compare",
    "replay",
    "report",
    "export",
    "train",
    "mcp",
    "tools",
    "info",
)

_BAD_INPUT = (
    InputError,
    MissingExtraError,
    ModelSetupError,
    FileNotFoundError,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"gaze {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Let a vision-language model read a scan. For research, not for clinical use."""


def main() -> None:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in COMMANDS:
        app.command(name)(import_module(f"gaze.cli.{name}").command)
    configure_process()
    try:
        app(prog_name="gaze")
    except (GazeError, OSError) as error:
        from gaze.cli.output import describe, say

        say(f"gaze: {describe(error)}")
        sys.exit(2 if isinstance(error, _BAD_INPUT) else 1)

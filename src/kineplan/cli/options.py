"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated, Any

import typer

OUT = Path("kineplan-output")

Out = Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="Folder for the results.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Threads to use.  [default: all cores]")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]


def option(metavar: str, text: str, *names: str, **limits: Any) -> Any:
    """An option with a placeholder for its value, and a help text."""
    return typer.Option(*names, metavar=metavar, help=text, **limits)

"""The command line. Each command parses, calls one public function and prints.

Commands import the library inside their bodies, so that `--help` loads neither NumPy nor Numba.
"""

import atexit
import gc
import io
import logging
import os
import sys

import typer

from kineplan import KineplanError, __version__
from kineplan.cli import calibrate, compare, kinetics, run, scenarios, swarm, tolls, tracking, traffic, whatif

app = typer.Typer(
    no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)
app.command()(traffic.plan)
app.command()(run.run)
app.command()(traffic.simulate)
app.command()(calibrate.calibrate)
app.command()(tolls.tolls)
app.command()(compare.compare)
app.command()(tracking.track)
app.command()(tracking.steer)
app.command()(scenarios.check)
app.command()(scenarios.export)
app.command("import")(scenarios.import_tables)
app.command()(whatif.edit)
app.command()(whatif.diff)
app.add_typer(kinetics.app, name="kinetics")
app.add_typer(swarm.app, name="swarm")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"kineplan {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    """Optimal control of many noisy agents, by inference."""


class _Notices(logging.Handler):
    """Writes to standard error as it is now, which a progress bar replaces."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input ends it with status 2 and a message."""
    # Collecting at start-up and at exit, and idle BLAS threads that spin, would cost tenths of a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("kineplan")
    log.handlers = [_Notices()]
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="kineplan")
    except (KineplanError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError as error:
        cause = f" ({error})" if str(error) else ""
        print(f"error: This needs more memory than there is{cause}. Ask for a smaller run.", file=sys.stderr)
        sys.exit(2)

"""Progress bars for long work. They draw on standard error, and only in a terminal or a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from kineplan.parallel import stop_if_cancelled

_drawing: ContextVar[bool] = ContextVar("drawing", default=False)


@contextmanager
def progress_bar(label: str, total: float | None, *, show: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar by some amount. Of nested bars, the outermost is drawn.

    In a task on another thread, that function is also where the work stops after Ctrl-C.
    """
    if not show or _drawing.get():
        yield lambda amount: stop_if_cancelled()
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    hidden = not (console.is_terminal or console.is_jupyter)
    token = _drawing.set(True)
    try:
        with Progress(console=console, transient=True, disable=hidden, refresh_per_second=4) as bar:
            task = bar.add_task(escape(label), total=total)
            yield lambda amount: bar.advance(task, amount)
    finally:
        _drawing.reset(token)

"""A progress bar for calls that may take a millisecond or an hour."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from kineplan.progress import progress_bar

_waiting: ContextVar[bool] = ContextVar("waiting", default=False)


@contextmanager
def late_progress_bar(label: str, total: float, *, show: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function to be told how much is done. The outermost bar appears after half a second."""
    due = time.monotonic() + 0.5 if show and not _waiting.get() else math.inf
    advance = None
    shown = 0.0

    def reach(done: float) -> None:
        nonlocal advance, shown
        if time.monotonic() > due:
            advance = advance or stack.enter_context(progress_bar(label, total))
            advance(done - shown)
            shown = done

    with ExitStack() as stack:
        stack.callback(_waiting.reset, _waiting.set(show or _waiting.get()))
        yield reach

"""The errors that kineplan raises on purpose. The command line prints them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class KineplanError(Exception):
    """A run cannot go on, for a reason that the message explains."""


class InputError(KineplanError, ValueError):
    """A file or an argument is wrong. The message names the place, the cause and the fix."""


class TooLargeError(InputError):
    """A problem is past the limit of the method that was asked to solve it."""


@contextmanager
def errors_at(place: str) -> Iterator[None]:
    """Put `place` before the message of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None

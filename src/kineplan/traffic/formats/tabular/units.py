"""The units of imported tables, which are stated or checked and never silently assumed."""

from collections.abc import Collection
from typing import NamedTuple

from kineplan.errors import InputError
from kineplan.tables import loose
from kineplan.traffic.formats.crs import FOOT

MILE = 5280 * FOOT
"""In metres."""
LENGTHS = {
    **dict.fromkeys(["m", "meter", "meters", "metre", "metres"], 1.0),
    **dict.fromkeys(["km", "kilometer", "kilometers", "kilometre", "kilometres"], 1000.0),
    **dict.fromkeys(["ft", "foot", "feet"], FOOT),
    **dict.fromkeys(["mi", "mile", "miles"], MILE),
}
"""The metres in each unit of length, by its spellings."""
SPEEDS = {
    **dict.fromkeys(["km/h", "kph", "kmh", "kmph"], 1 / 3.6),
    **dict.fromkeys(["mph", "mi/h"], MILE / 3600),
    **dict.fromkeys(["m/s", "mps"], 1.0),
}
"""The metres a second in each unit of speed, by its spellings."""
TIMES = {
    **dict.fromkeys(["min", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hour", "hours"], 3600.0),
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1.0),
}
"""The seconds in each unit of time, by its spellings."""
COORDINATES = ("m", "ft", "degrees", "none")
"""What coordinates may be in. "none" means that they are only a sketch."""


class Units(NamedTuple):
    """What an option or a GMNS config states; None where neither does."""

    length: str | None
    """A key of `LENGTHS`."""
    speed: str | None
    """A key of `SPEEDS`."""
    coordinates: str | None
    """One of `COORDINATES`."""
    capacity_per: str | None
    """Whether a capacity is that of a "lane" or of a "link"."""
    crs: str
    """The coordinate reference system; empty if it is unknown."""
    short_length: str | None = None
    """GMNS's unit for widths, which hints at that of the coordinates."""


def one_of(word: str | None, known: Collection[str], place: str) -> str | None:
    """`word` as `known` spells it; None if it is empty.

    Args:
        word: As the user typed it.
        known: The words that are allowed.
        place: The option or file that gave it, for the error.
    """
    if word and loose(word) not in known:
        raise InputError(f"{place}: {word!r} is unknown. Use one of: {', '.join(known)}.")
    return loose(word) if word else None

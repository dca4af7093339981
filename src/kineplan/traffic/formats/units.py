"""The units of imported tables, which are stated or checked and never silently assumed."""

from collections.abc import Collection
from typing import NamedTuple

from kineplan.errors import InputError
from kineplan.tables import loose
from kineplan.traffic.formats.crs import FOOT

MILE = 5280 * FOOT
LENGTHS = {
    **dict.fromkeys(["m", "meter", "meters", "metre", "metres"], 1.0),
    **dict.fromkeys(["km", "kilometer", "kilometers", "kilometre", "kilometres"], 1000.0),
    **dict.fromkeys(["ft", "foot", "feet"], FOOT),
    **dict.fromkeys(["mi", "mile", "miles"], MILE),
}
SPEEDS = {
    **dict.fromkeys(["km/h", "kph", "kmh", "kmph"], 1 / 3.6),
    **dict.fromkeys(["mph", "mi/h"], MILE / 3600),
    **dict.fromkeys(["m/s", "mps"], 1.0),
}
COORDINATES = ("m", "ft", "degrees", "none")


class Units(NamedTuple):
    """What an option or a GMNS config states; None where neither does."""

    length: str | None
    speed: str | None
    coordinates: str | None
    capacity_per: str | None
    crs: str
    short_length: str | None = None
    """GMNS's unit for widths, which hints at that of the coordinates."""


def one_of(word: str | None, known: Collection[str], place: str) -> str | None:
    """`word` as `known` spells it; None if it is empty."""
    if word and loose(word) not in known:
        raise InputError(f"{place}: {word!r} is unknown. Use one of: {', '.join(known)}.")
    return loose(word) if word else None

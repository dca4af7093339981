"""How MATSim's plans spell the route of a leg by transit, in 2019 and today."""

import json
from typing import NamedTuple

OLD_ROUTE_TYPE = "experimentalPt1"
ROUTE_TYPE = "default_pt"

_OLD_MARK = "PT1"
_SEPARATOR = "==="
_KEYS = ("accessFacilityId", "transitLineId", "transitRouteId", "egressFacilityId")


class RideIds(NamedTuple):
    """A ride, by the ids of the timetable's file."""

    access_stop: str
    line: str
    route: str
    egress_stop: str


def parse_ride(text: str) -> RideIds | None:
    """The ride in a route's text of either spelling; None if it holds none."""
    mark, *parts = text.strip().split(_SEPARATOR)
    if mark == _OLD_MARK:
        return RideIds(*parts[:4]) if len(parts) >= 4 else None  # A description may follow.
    try:
        described = json.loads(text)
        ids = [described[key] for key in _KEYS]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return RideIds(*map(str, ids)) if all(isinstance(each, str | int) for each in ids) else None


def old_ride_text(ride: RideIds) -> str:
    """The text of a route of the `OLD_ROUTE_TYPE`."""
    return _SEPARATOR.join((_OLD_MARK, *ride))


def ride_text(ride: RideIds, boarding_time: int) -> str:
    """The text of a route of today's `ROUTE_TYPE`."""
    return _timed_text(dict(zip(_KEYS, ride, strict=True)), boarding_time)


def with_boarding_time(text: str, boarding_time: int) -> str:
    """Such a text with another time, and all else kept. One of 2019 has no time."""
    return text if text.strip().startswith(_OLD_MARK) else _timed_text(json.loads(text), boarding_time)


def _timed_text(described: dict[str, object], time: int) -> str:
    clock = f"{time // 3600:02}:{time // 60 % 60:02}:{time % 60:02}"
    return json.dumps({**described, "boardingTime": clock}, ensure_ascii=False, separators=(",", ":"))

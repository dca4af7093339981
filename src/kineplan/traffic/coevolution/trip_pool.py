"""All the trips that anyone remembers. Plans hold their numbers, so copying a plan copies no route."""

import numpy as np

from kineplan.compiled import lean_kernel, prefetch
from kineplan.traffic.base.arrays import Indices, Offsets, Records, objects, offsets
from kineplan.traffic.model.attributes import NO_ATTRIBUTES
from kineplan.traffic.model.plans import NO_STAGE, RIDE, STAGE, Legs
from kineplan.traffic.records.modes import main_legs

FACTS = np.dtype(
    [
        ("seconds", "f8"),  # How long it was expected to take when it was routed.
        ("departure", "f8"),  # For which it was routed over the timetable; NaN for any other trip.
        ("mode", "i2"),  # As mode choice sees it. What the numbers mean is up to the user of the pool.
        ("main_mode", "i2"),  # That of its main leg, as a position in the pool's `modes`; -1 with no legs.
        ("drives", "?"),
    ],
    align=True,
)
_NUMBERS = {
    "seconds": np.dtype("f8"),
    "metres": np.dtype("f8"),
    "stage": STAGE,
    "ride": RIDE,
    "mode": np.dtype("i4"),
    "vehicle_type": np.dtype("i4"),
    "start_link": np.dtype("i4"),
    "end_link": np.dtype("i4"),
    "filled_in": np.dtype("?"),
}
"""The columns of `Legs` that a simulated day needs."""
_ANNOTATIONS = ("vehicle", "attributes", "route_attributes", "stage_attributes")
"""Those that only files need."""
_TRIPS_PER_BLOCK = 50_000
_AHEAD = 8
"""How many trips ahead of its use a trip is loaded from memory."""


class _Column:
    """An array that grows at its end."""

    def __init__(self, first_rows: np.ndarray) -> None:
        self._room = first_rows.copy()
        self.rows = self._room

    def extend(self, more: np.ndarray) -> None:
        count = len(self.rows)
        if count + len(more) > len(self._room):
            # Room for numbers takes no memory until it is written. Room for objects does.
            growth = 1.5 if self.rows.dtype == object else 4
            self._room = np.empty(int(growth * count) + len(more), self.rows.dtype)
            self._room[:count] = self.rows
        self._room[count : count + len(more)] = more
        self.rows = self._room[: count + len(more)]


class TripPool:
    """A table of trips that only grows, so that a number always means the same trip."""

    def __init__(self, trips: Legs, facts: Records) -> None:
        self.modes: tuple[str, ...] = ()
        self._stage_kinds: tuple[str, ...] = ()
        self._by_leg = {name: _Column(np.empty(0, _as_bytes(kind))) for name, kind in _NUMBERS.items()}
        self._by_leg |= {name: _Column(objects([])) for name in _ANNOTATIONS}
        self._first = _Column(np.zeros(1, np.int64))
        self._route_first = _Column(np.zeros(1, np.int64))
        self._route_links = _Column(np.empty(0, np.int32))
        self._facts = _Column(np.empty(0, FACTS))
        self.add(trips, facts)

    def __len__(self) -> int:
        return len(self.facts)

    @property
    def facts(self) -> Records:
        """The `FACTS` of each trip."""
        return self._facts.rows

    def add(self, trips: Legs, facts: Records) -> Indices:
        """Add trips, and return their numbers. Their `facts` are as from `trip_facts`."""
        begin = len(self)
        self.modes = tuple(dict.fromkeys(self.modes + trips.modes))
        self._stage_kinds = tuple(dict.fromkeys(self._stage_kinds + trips.stage_kinds))
        columns = {name: getattr(trips, name) for name in self._by_leg}
        columns["mode"] = np.array([*map(self.modes.index, trips.modes)], np.int32)[trips.mode]
        if trips.stage_kinds != self._stage_kinds[: len(trips.stage_kinds)]:
            kinds = np.array([*map(self._stage_kinds.index, trips.stage_kinds), NO_STAGE])
            columns["stage"] = trips.stage.copy()
            columns["stage"]["kind"] = kinds[trips.stage["kind"]]
        for name, column in self._by_leg.items():
            column.extend(columns[name].view(column.rows.dtype))
        self._first.extend(self._first.rows[-1] + trips.first[1:])
        self._route_first.extend(self._route_first.rows[-1] + trips.route_first[1:])
        self._route_links.extend(trips.route_links)
        self._facts.extend(facts)
        added = self.facts[begin:]
        added["drives"] = trips.by_trip(trips.driven) > 0
        added["main_mode"] = -1
        added["main_mode"][np.diff(trips.first) > 0] = columns["mode"][main_legs(trips)]
        return np.arange(begin, len(self), dtype=np.int32)

    def of_trips(self, trips: Offsets) -> "TripPool":
        """A pool of just these, in this order. They are copied in blocks, which need little memory."""
        first, *others = np.split(trips, range(_TRIPS_PER_BLOCK, len(trips), _TRIPS_PER_BLOCK))
        pool = TripPool(self.legs(first), self.facts[first])
        for block in others:
            pool.add(self.legs(block), self.facts[block])
        return pool

    def legs(self, trips: np.ndarray, *, annotated: bool = True) -> Legs:
        """The table of these trips, in this order.

        It is made faster with no ids of vehicles or attributes.
        """
        starts = self._first.rows.take(trips)
        first = offsets(self._first.rows.take(trips + 1) - starts)
        rows = np.empty(first[-1], np.int64)
        route_first = np.zeros(len(rows) + 1, np.int64)
        _list_legs(starts, first, self._route_first.rows, rows, route_first)
        links = np.empty(route_first[-1], np.int32)
        _copy_routes(self._route_links.rows, self._route_first.rows.take(rows), route_first, links)
        columns = {name: np.empty(len(rows), kind) for name, kind in _NUMBERS.items()}
        for name, column in columns.items():
            self._by_leg[name].rows.take(rows, out=column.view(_as_bytes(column.dtype)), mode="clip")
        if annotated:
            columns |= {name: self._by_leg[name].rows.take(rows) for name in _ANNOTATIONS}
        else:
            columns |= dict.fromkeys(_ANNOTATIONS, objects(NO_ATTRIBUTES, len(rows)))
            columns["vehicle"] = objects("", len(rows))
        routes = {"route_first": route_first, "route_links": links}
        return Legs(first=first, modes=self.modes, stage_kinds=self._stage_kinds, **routes, **columns)


def trip_facts(
    seconds: np.ndarray, mode: np.ndarray | int, departure: np.ndarray | float = np.nan
) -> Records:
    facts = np.zeros(len(seconds), FACTS)
    facts["seconds"] = seconds
    facts["mode"] = mode
    facts["departure"] = departure
    return facts


def _as_bytes(kind: np.dtype) -> np.dtype:
    """NumPy copies records field by field, and plain bytes at once."""
    return np.dtype((np.void, kind.itemsize)) if kind.names else kind


@lean_kernel
def _list_legs(
    starts: Offsets, first: Offsets, all_route_first: Offsets, rows: Offsets, route_first: Offsets
) -> None:
    for trip in range(len(starts)):
        prefetch(all_route_first, starts[min(trip + _AHEAD, len(starts) - 1)])
        for leg in range(first[trip], first[trip + 1]):
            row = rows[leg] = starts[trip] + leg - first[trip]
            route_first[leg + 1] = route_first[leg] + all_route_first[row + 1] - all_route_first[row]


@lean_kernel
def _copy_routes(all_links: Indices, starts: Offsets, route_first: Offsets, links: Indices) -> None:
    for leg in range(len(starts)):
        for offset in (0, 16, 32):
            prefetch(all_links, starts[min(leg + _AHEAD, len(starts) - 1)] + offset)
        route = links[route_first[leg] : route_first[leg + 1]]
        source = all_links[starts[leg] :]
        for at in range(len(route)):
            route[at] = source[at]

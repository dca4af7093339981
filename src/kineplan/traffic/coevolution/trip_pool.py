"""All the trips that anyone remembers. Plans hold their numbers, so copying a plan copies no route."""

import numpy as np

from kineplan.traffic.base.arrays import Indices, gather, items_of
from kineplan.traffic.model.plans import BY_LEG, NO_STAGE, Legs
from kineplan.traffic.records.modes import main_legs

FACTS = np.dtype(
    [
        ("seconds", "f8"),  # How long it was expected to take when it was routed.
        ("mode", "i2"),  # As mode choice sees it. What the numbers mean is up to the user of the pool.
        ("main_mode", "i2"),  # That of its main leg, as a position in the pool's `modes`; -1 with no legs.
        ("drives", "?"),
    ],
    align=True,
)


class _Column:
    """An array that grows at its end."""

    def __init__(self, first_rows: np.ndarray) -> None:
        self._room = first_rows.copy()
        self.rows = self._room

    def extend(self, more: np.ndarray) -> None:
        count = len(self.rows)
        if count + len(more) > len(self._room):
            self._room = np.empty(2 * count + len(more), self.rows.dtype)
            self._room[:count] = self.rows
        self._room[count : count + len(more)] = more
        self.rows = self._room[: count + len(more)]


class TripPool:
    """A table of trips that only grows, so that a number always means the same trip."""

    def __init__(self, trips: Legs, facts: np.ndarray) -> None:
        self.modes = trips.modes
        self._stage_kinds = trips.stage_kinds
        self._by_leg = {name: _Column(getattr(trips, name)) for name in BY_LEG}
        self._first = _Column(trips.first)
        self._route_first = _Column(trips.route_first)
        self._route_links = _Column(trips.route_links)
        self._facts = _Column(facts)
        self._describe(trips, 0)

    def __len__(self) -> int:
        return len(self.facts)

    @property
    def facts(self) -> np.ndarray:
        """The `FACTS` of each trip."""
        return self._facts.rows

    def add(self, trips: Legs, facts: np.ndarray) -> Indices:
        """Add trips, and return their numbers. Of their `facts`, the seconds and the mode must be given."""
        begin = len(self)
        self.modes = tuple(dict.fromkeys(self.modes + trips.modes))
        self._stage_kinds = tuple(dict.fromkeys(self._stage_kinds + trips.stage_kinds))
        columns = {name: getattr(trips, name) for name in BY_LEG}
        columns["mode"] = np.array([*map(self.modes.index, trips.modes)])[trips.mode]
        if trips.stage_kinds != self._stage_kinds[: len(trips.stage_kinds)]:
            kinds = np.array([*map(self._stage_kinds.index, trips.stage_kinds), NO_STAGE])
            columns["stage"] = trips.stage.copy()
            columns["stage"]["kind"] = kinds[trips.stage["kind"]]
        for name, column in columns.items():
            self._by_leg[name].extend(column)
        self._first.extend(self._first.rows[-1] + trips.first[1:])
        self._route_first.extend(self._route_first.rows[-1] + trips.route_first[1:])
        self._route_links.extend(trips.route_links)
        self._facts.extend(facts)
        self._describe(trips, begin)
        return np.arange(begin, len(self), dtype=np.int32)

    def legs(self, trips: np.ndarray) -> Legs:
        """The table of these trips, in this order."""
        first, rows = items_of(self._first.rows, trips)
        starts = self._route_first.rows[rows]
        route_first, links = gather(self._route_links.rows, starts, self._route_first.rows[rows + 1] - starts)
        return Legs(
            first=first,
            route_first=route_first,
            route_links=links,
            modes=self.modes,
            stage_kinds=self._stage_kinds,
            **{name: column.rows.take(rows) for name, column in self._by_leg.items()},
        )

    def _describe(self, trips: Legs, begin: int) -> None:
        facts = self.facts[begin:]
        facts["drives"] = trips.by_trip(trips.driven) > 0
        facts["main_mode"] = -1
        mode = self._by_leg["mode"].rows[self._first.rows[begin] :]
        facts["main_mode"][np.diff(trips.first) > 0] = mode[main_legs(trips)]


def trip_facts(seconds: np.ndarray, mode: np.ndarray | int) -> np.ndarray:
    facts = np.zeros(len(seconds), FACTS)
    facts["seconds"] = seconds
    facts["mode"] = mode
    return facts

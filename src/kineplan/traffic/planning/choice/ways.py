"""The other ways to make a trip that a draw may choose: connections by transit and, on request, modes."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Flags, Floats, Indices, Offsets, offsets
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.model.choices import goes_by_timetable, may_change_modes, mode_rules, places, trip_modes
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.planning.choice.bounds import Bounds
from kineplan.traffic.planning.choice.context import Choices
from kineplan.traffic.routing.transit.trips import transit_trips
from kineplan.traffic.routing.trips import possible, trips_by_mode

SEARCH_SPREAD = 1200.0
"""A connection is sought up to so many seconds off the present departure, so that rare services turn up."""
DIRECT_WALK_FACTOR = 1.5
"""It may seem so much dearer than walking, since a better departure could save its wait."""


class Ways(NamedTuple):
    legs: Legs
    """Those of the plans, followed by those of the alternatives."""
    choices: Choices


class _Alternatives(NamedTuple):
    origins: Offsets
    mode: Indices
    """As in `Choices`."""
    trips: Legs


def present_ways(legs: Legs) -> Ways:
    """No trip has an alternative."""
    activities = len(legs.first) - 1
    zeros = frozen(np.zeros(activities, np.int32))
    choices = Choices(
        chosen=np.arange(activities, dtype=np.int32),
        first=frozen(np.full(activities + 1, activities)),
        mode=zeros,
        metres=legs.metres,
        chain_based=frozen(np.zeros(1, np.bool_)),
        place=zeros,
        single_trips=False,
    )
    return Ways(legs, choices)


class WayFinder:
    """Offers alternatives, round after round.

    Args:
        scenario: Its config has the rules of mode choice.
        bounds: What may change.
        modes: Whether modes may. If not, only a trip that rides transit has an alternative, which does too.
        threads: How many to route on.
    """

    def __init__(self, scenario: Scenario, bounds: Bounds, *, modes: bool, threads: int):
        people = scenario.population
        self._scenario = scenario
        self._bounds = bounds
        self._threads = threads
        self._is_made = np.arange(len(people.person)) < bounds.last[people.person]
        self.modes = modes
        self._rules = mode_rules(scenario) if modes else None
        self._by_mode: dict[int, tuple[Offsets, Legs]] = {}

    def ways(self, legs: Legs, departure: Floats, persons: Indices, random: np.random.Generator) -> Ways:
        """The ways for `persons`, who now travel by `legs` and leave each activity at its `departure`."""
        present = present_ways(legs)
        if self._rules is None and not legs.ridden.any():
            return present
        draws = self._is_made & np.isin(self._scenario.population.person, persons)
        mode = present.choices.mode
        transit_mode = np.where(legs.by_trip(legs.ridden) > 0, mode, -1)
        found = []
        choices = present.choices
        if self._rules:
            names = trip_modes(self._scenario, legs)
            mode = np.full(len(names), len(self._rules.modes), np.int32)
            for number, name in enumerate(self._rules.modes):
                mode[names == name] = number
            transit_mode = np.where(transit_mode < 0, -1, mode)
            for number, name in enumerate(self._rules.modes):
                may = self._may_take(number) & (mode != number) & (mode < len(self._rules.modes))
                if goes_by_timetable(self._scenario, name):
                    transit_mode[may | (mode == number)] = number
                else:
                    found.append(self._by_other_mode(number, name, draws & may))
            choices = choices._replace(
                chain_based=frozen(np.isin([*self._rules.modes, ""], self._rules.chain_based)),
                place=places(self._scenario),
                single_trips=self._scenario.replanning.choice.single_trip_share > 0,
            )
        origins = np.flatnonzero(draws & (transit_mode >= 0))
        if len(origins):
            found.append(self._by_transit(origins, transit_mode[origins], departure[origins], random))
        return _joined(legs, choices._replace(mode=mode), found) if found else present

    def _may_take(self, number: int) -> Flags:
        """By activity, whether the trip that leaves it may change to a mode."""
        assert self._rules is not None
        may = may_change_modes(self._scenario) & self._rules.available[:, number]
        return may[self._scenario.population.person] & self._is_made

    def _by_other_mode(self, number: int, name: str, wanted: Flags) -> _Alternatives:
        """Such a trip is the same at any time, so all are made once."""
        if number not in self._by_mode:
            origins = np.flatnonzero(self._may_take(number))
            any_time = np.zeros(len(origins))
            trips = trips_by_mode(self._scenario, origins, name, any_time, threads=self._threads)
            self._by_mode[number] = origins, trips
        origins, trips = self._by_mode[number]
        rows = np.flatnonzero(wanted[origins] & possible(trips))
        return _Alternatives(origins[rows], np.full(len(rows), number, np.int32), trips.of_trips(rows))

    def _by_transit(
        self, origins: Offsets, mode: Indices, departure: Floats, random: np.random.Generator
    ) -> _Alternatives:
        tried = departure + SEARCH_SPREAD * random.uniform(-1, 1, len(origins))
        tried = np.clip(tried, self._bounds.earliest[origins], self._bounds.latest[origins])
        tried = np.where(np.isnan(tried), departure, tried)
        factor = max(DIRECT_WALK_FACTOR, self._scenario.transit_router.direct_walk_factor)
        trips = transit_trips(
            self._scenario, origins, tried, direct_walk_factor=factor, threads=self._threads
        )
        rows = np.flatnonzero(trips.by_trip(trips.ridden))
        trips = replace(trips, filled_in=np.zeros(len(trips), np.bool_))
        return _Alternatives(origins[rows], mode[rows], trips.of_trips(rows))


def _joined(legs: Legs, choices: Choices, found: list[_Alternatives]) -> Ways:
    activities = len(choices.chosen)
    origins = np.concatenate([each.origins for each in found])
    order = np.argsort(origins, kind="stable")
    legs = legs.followed_by(reduce(Legs.followed_by, (each.trips for each in found)).of_trips(order))
    mode = np.append(choices.mode, np.concatenate([each.mode for each in found])[order])
    first = activities + offsets(np.bincount(origins, minlength=activities))
    return Ways(
        legs, choices._replace(first=frozen(first), mode=frozen(mode.astype(np.int32)), metres=legs.metres)
    )

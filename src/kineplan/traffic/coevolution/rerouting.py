"""New trips for a plan: by other routes, other connections or other modes.

A teleported trip never changes, and a driven one only in its route. So one *standing* trip for each activity
and mode is put in the pool at the start, and a change of mode takes that.
"""

from functools import cached_property

import numpy as np

from kineplan.parallel import Workers
from kineplan.traffic.base.arrays import Floats, Indices, Offsets
from kineplan.traffic.coevolution.mean_times import MeanTimes
from kineplan.traffic.coevolution.memory import Memory
from kineplan.traffic.coevolution.mode_choice import NONE, ModeOptions
from kineplan.traffic.coevolution.router import REQUEST, Conditions, conditions_of, find_routes
from kineplan.traffic.coevolution.trip_pool import TripPool, trip_facts
from kineplan.traffic.model.choices import goes_by_timetable, places, rules_for, trip_modes
from kineplan.traffic.model.drive_times import free_leg_seconds, top_speeds
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.replanning import SINGLE_TRIP_CHANGES
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.routing.filling import MOST_SECONDS_PER_METRE, router_weights
from kineplan.traffic.routing.roads import roads_of
from kineplan.traffic.routing.trips import possible, trips_by_mode
from kineplan.traffic.scoring.rules import scoring_rules


class Router:
    """Makes the trips of one run.

    Args:
        scenario: Its plans are the given ones.
        strategies: The names of those that the run uses.
        workers: The threads to route on.
    """

    def __init__(self, scenario: Scenario, strategies: set[str], workers: Workers) -> None:
        self._scenario = scenario
        self._workers = workers
        replanning = scenario.replanning
        given = trip_modes(scenario, scenario.plans.legs)
        offered = replanning.subtours.modes if "SubtourModeChoice" in strategies else ()
        offered += replanning.mode_change.modes if strategies & set(SINGLE_TRIP_CHANGES) else ()
        self.offered = rules_for(scenario, tuple(dict.fromkeys(offered)), considers_car=False)
        self.left_out = [name for name in dict.fromkeys(offered) if name not in self.offered.modes]
        """The modes that the config offers, and that nobody can take."""
        self.modes = tuple(dict.fromkeys([*self.offered.modes, *sorted(set(given))]))
        """The meaning of the numbers of modes. The name "" is that of no trip."""
        number = {name: position for position, name in enumerate(self.modes)}
        self._given_mode = np.array([number[name] for name in given.tolist()])
        self._by_timetable = np.array([goes_by_timetable(scenario, name) for name in self.modes])
        self._standing = np.full((len(given), len(self.modes)), NONE, np.int32)

    def first_pool(self) -> TripPool:
        """Make the pool that a run starts with: the given trips, and then the standing ones."""
        legs = self._scenario.plans.legs
        mode = self._given_mode
        pool = TripPool(legs, trip_facts(_free_seconds(self._scenario, legs), mode))
        self._standing[np.arange(len(mode)), mode] = np.arange(len(mode))
        for name in self.offered.modes:
            self._add_standing_trips(pool, name)
        return pool

    def _add_standing_trips(self, pool: TripPool, name: str) -> None:
        scenario = self._scenario
        people = scenario.population
        mode = self.modes.index(name)
        strategies = map(scenario.replanning.of_subpopulation, people.groups)
        changes = np.array([any(each.changes_modes for each in own) for own in strategies])[people.group]
        wanted = (changes & self.offered.available[:, mode])[people.person] & people.has_trip
        origins = np.flatnonzero(wanted & (self._standing[:, mode] == NONE))
        if len(origins) and not self._by_timetable[mode]:
            trips = trips_by_mode(
                scenario, origins, name, np.zeros(len(origins)), threads=self._workers.count
            )
            added = pool.add(trips, trip_facts(_free_seconds(scenario, trips), mode))
            self._standing[origins, mode] = np.where(possible(trips), added, NONE)

    @cached_property
    def subtour_options(self) -> ModeOptions:
        rules = self._scenario.replanning.subtours
        options = self._options(rules.modes, rules.considers_car)
        loose = options.listed & ~options.chain_based
        return options._replace(
            whole_day=rules.behaviour == "betweenAllAndFewerConstraints",
            single_trip_share=float(rules.single_trip_share * (loose.sum() > 1)),
        )

    @cached_property
    def trip_options(self) -> ModeOptions:
        rules = self._scenario.replanning.mode_change
        return self._options(rules.modes, rules.considers_car)._replace(from_any_mode=rules.from_any_mode)

    def _options(self, modes: tuple[str, ...], considers_car: bool) -> ModeOptions:
        scenario = self._scenario
        people = scenario.population
        rules = rules_for(scenario, modes, considers_car)
        allowed = np.zeros(self._standing.shape, np.bool_)
        allowed[:, [self.modes.index(name) for name in rules.modes]] = rules.available[people.person]
        allowed &= (self._standing != NONE) | self._by_timetable
        chain_based = np.isin(self.modes, scenario.replanning.subtours.chain_based)
        listed = np.isin(self.modes, modes)
        return ModeOptions(people.first, places(scenario), listed, chain_based, allowed, False, False, 0.0)

    def reroute(
        self,
        scenario: Scenario,
        memory: Memory,
        activities: Offsets,
        mode: Indices,
        times: MeanTimes,
        factors: Floats,
    ) -> None:
        """Route the trips of some selected plans anew.

        Args:
            scenario: With the scoring and the tolls that now hold.
            memory: It gets the new trips.
            activities: All those of the plans.
            mode: For each, the mode that its trip is to have.
            times: What drivers expect.
            factors: By person, on what a metre costs her.
        """
        pool = memory.pool
        at = memory.at(activities)
        trip = memory.trip[at]
        changes = pool.facts["mode"][trip] != mode
        by_timetable = self._by_timetable[mode]
        trip = np.where(changes & ~by_timetable, self._standing[activities, mode], trip)
        drives = pool.facts["drives"][trip] & ~(changes & by_timetable)
        departure = _departures(scenario, memory, activities, pool.facts["seconds"][trip])
        if drives.any():
            person = scenario.population.person[activities[drives]]
            legs = pool.legs(trip[drives])
            requests = route_requests(scenario, legs, person, departure[drives])
            requests["metre"] = np.minimum(
                requests["metre"] * factors[person[legs.origin]], MOST_SECONDS_PER_METRE
            )
            legs, seconds = self._with_new_routes(legs, requests, conditions_of(scenario, times))
            trip[drives] = pool.add(legs, trip_facts(seconds, mode[drives]))
        if (rides := by_timetable & ~drives).any():
            trip[rides] = self._rides(memory, activities[rides], mode[rides][0], departure[rides])
        memory.trip[at] = trip

    def _rides(self, memory: Memory, activities: Offsets, mode: int, departure: Floats) -> Indices:
        """Trips by transit.

        The timetable never changes, so one that was routed for the same time serves again.
        """
        pool = memory.pool
        known = memory.trip[:, activities]
        trip = np.where(pool.facts["departure"][known] == departure, known, NONE).max(axis=0)
        new = trip == NONE
        if new.any():
            # The first scenario has the router's tables. Constants and tolls do not count in transit.
            legs = trips_by_mode(
                self._scenario, activities[new], self.modes[mode], departure[new], threads=self._workers.count
            )
            trip[new] = pool.add(legs, trip_facts(legs.by_trip(legs.seconds), mode, departure[new]))
        return trip

    def _with_new_routes(
        self, legs: Legs, requests: np.ndarray, conditions: Conditions
    ) -> tuple[Legs, Floats]:
        """Some trips with the cheapest routes for their driven legs, and the seconds that each is to take."""
        seconds = legs.seconds.copy()
        for number in np.unique(legs.mode[legs.driven]):
            roads = roads_of(self._scenario, legs.modes[number])
            own = np.flatnonzero(legs.mode == number)
            found = find_routes(roads, conditions, requests[own], self._workers)
            lengths = np.diff(found.first)
            legs = legs.with_routes(own[lengths > 0], lengths[lengths > 0], found.links)
            seconds[own] = found.seconds
        return legs, legs.by_trip(seconds)


def _free_seconds(scenario: Scenario, trips: Legs) -> Floats:
    return trips.by_trip(trips.seconds + free_leg_seconds(scenario, trips))


def _departures(scenario: Scenario, memory: Memory, activities: Offsets, trip_seconds: Floats) -> Floats:
    """When the selected plans mean to leave. As in MATSim, an end time holds however late the person is."""
    at = memory.at(activities)
    people = scenario.population
    departure = memory.end_time[at]
    duration = np.nan_to_num(memory.duration[at])
    position = activities - people.first[people.person[activities]]
    open_ended = np.flatnonzero(np.isnan(departure) & people.has_trip[activities])
    for step in np.unique(position[open_ended]):
        rows = open_ended[position[open_ended] == step]
        arrival = departure[rows - 1] + trip_seconds[rows - 1] if step else 0.0
        departure[rows] = arrival + duration[rows]
    return np.maximum(departure, scenario.settings.start_time)


def route_requests(scenario: Scenario, legs: Legs, person: Indices, departure: Floats) -> np.ndarray:
    """The `REQUEST` of each leg of some trips. `person` and `departure` go by trip."""
    people = scenario.population
    person = person[legs.origin]
    before = np.cumsum(legs.seconds) - legs.seconds
    weights = [[router_weights(scoring, mode) for mode in legs.modes] for scoring in scenario.scoring]
    at = people.group[person], legs.mode
    usual = np.array([scoring.utility_of_money or 1.0 for scoring in scenario.scoring])[at[0]]
    requests = np.empty(len(legs), REQUEST)
    requests["time"] = departure[legs.origin] + before - before[legs.first[legs.origin]]
    requests["top_speed"] = top_speeds(scenario, legs)
    requests["metre"] = np.array([[each.metre for each in row] for row in weights])[at]
    requests["money"] = np.array([[each.money for each in row] for row in weights])[at]
    requests["money"] *= scoring_rules(scenario).money[person] / usual
    requests["origin"] = legs.start_link
    requests["destination"] = legs.end_link
    return requests

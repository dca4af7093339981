"""The species, reactions and rewards of a token network. `controlled` describes the model.

It is built cohort by cohort, and trip by trip. Each route is laid out backwards from its destination, so that
routes which end alike share their last species. The reactions that depend on a link's whole load come last,
when all the species on each link are known.

A rate is a number, the name of a parameter, or an expression as a tuple: ("min", a, b) means min(a, b).
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from kineplan.errors import InputError, TooLargeError
from kineplan.kinetics import Control, Schedule
from kineplan.kinetics.models.definition import Definition, Reaction
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.model.links import link_parameters
from kineplan.traffic.model.parameters import ActivityScoring, ModeScoring
from kineplan.traffic.model.plans import CAR
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.simulation.simulator import Simulation
from kineplan.traffic.tokens.cohorts import Route, Trip, choose_routes, find_cohorts

HOUR = 3600.0
"""In seconds."""
MAX_REACTIONS = 3000
"""The most reactions that a token network has."""
DECAY = 1 / 60
"""The rate at which a token vanishes, per second."""
MEETING_RATE = 20
"""A token meets one of a whole waiting cohort this many times as fast as it decays."""
FEEDBACK = 0.3
"""A link that runs at capacity removes tokens, and converts them, at this share of the decay."""


class _Move(NamedTuple):
    """A step of a trip, from one species to the next."""

    source: str
    target: str
    link: int
    """The link whose capacity limits the move; −1 if none does."""
    seconds: float
    """The mean stay in `source`, at free flow."""


class _Feedback(NamedTuple):
    """The traffic on a route's tightest `link` removes its `token`, or turns it into `next_token`."""

    token: str
    next_token: str
    link: int


class TokenBuilder:
    """Builds a token network. The result is in `definition`, `controls`, `reward` and `trips`.

    Args:
        scenario: Its plans give the first token rates, and its scoring the reward.
        routes: The most routes that a trip has.
        step: The seconds for which a token rate is constant.
    """

    def __init__(self, scenario: Scenario, routes: int, step: float) -> None:
        self.scenario = scenario
        self.most_routes = routes
        cohorts = find_cohorts(scenario)
        self.capacity = link_parameters(scenario).flow
        self.day = Simulation(scenario).finish()
        self.until = step * np.ceil(
            max(24 * HOUR, np.nanmax(self.day.departure, initial=0) + 2 * HOUR) / step
        )
        self.times = np.arange(0, self.until, step)
        self.definition = Definition()
        self.step = step
        self.controls: list[Control] = []
        self.reward: dict[str, Schedule] = {}
        self.trips: list[Trip] = []
        self.on_link: dict[int, list[str]] = defaultdict(list)
        """The species of the vehicles on each link."""
        self.moves: list[_Move] = []
        self.feedbacks: list[_Feedback] = []
        for number, firsts in enumerate(cohorts, 1):
            self._add_cohort(number, firsts[np.argsort(self.day.departure[firsts], kind="stable")])
        self._add_shared_reactions()

    def _add_shared_reactions(self) -> None:
        """Add the reactions that depend on everyone who uses a link."""
        for source, target, link, seconds in self.moves:
            load = ("max", 1.0, ("+", 0.0, *self.on_link[link]))
            rate = 1 / seconds if link < 0 else ("min", 1 / seconds, ("/", self._capacity(link), load))
            self._add_reaction([source], [target], rate)
        for token, next_token, link in self.feedbacks:
            vehicles_at_capacity = self.capacity[link] * self.scenario.network.free_seconds[link]
            rate = FEEDBACK * DECAY / max(1, vehicles_at_capacity)
            for vehicle in self.on_link[link]:
                self._add_reaction([token, vehicle], [vehicle], rate)
                if next_token != token:
                    self._add_reaction([token, vehicle], [next_token, vehicle], rate)

    def _add_reaction(self, reactants: list[str], products: list[str], rate: Any) -> int:
        """Add a reaction that fires at `rate` × the count of each reactant, and return its number."""
        reactions = self.definition.reactions
        if len(reactions) == MAX_REACTIONS:
            raise TooLargeError(
                f"A token network of {self.scenario.name} needs over {MAX_REACTIONS} reactions."
            )
        name = f"{' + '.join(reactants) or 0} -> {' + '.join(products) or 0}"
        law = ("*", rate if isinstance(rate, str | tuple) else float(rate), *reactants)
        reactions.append(
            Reaction(
                name=name,
                reactants=dict.fromkeys(reactants, 1),
                products=dict.fromkeys(products, 1),
                rate=law,
                mass_action=False,
                place=name,
            )
        )
        return len(reactions) - 1

    def _capacity(self, link: int) -> Any:
        """A link's vehicles a second: a number or, if that changes in the day, a parameter's name."""
        windows = self.scenario.capacity_factors
        start, end, factor = (column[windows.link == link] for column in windows[1:])
        if not len(start):
            return float(self.capacity[link])
        times = np.unique(np.clip([0, *start, *end], 0, self.until))[:, None]
        left = np.where((start <= times) & (times < end), factor, 1).prod(axis=1)
        self.definition.parameters[f"capacity_{link}"] = Schedule(times[:, 0], self.capacity[link] * left)
        return f"capacity_{link}"

    def _add_cohort(self, number: int, firsts: np.ndarray) -> None:
        """Add the activities, trips and rewards of the persons whose first activities are `firsts`."""
        people = self.scenario.population
        person = people.person[firsts[0]]
        scoring = self.scenario.scoring[people.group[person]]
        stays = np.arange(people.first[person + 1] - firsts[0])
        kinds = [people.kinds[people.kind[firsts[0] + stay]] for stay in stays]
        rules = [scoring.activities.get(kind, ActivityScoring()) for kind in kinds]
        names = [f"cohort {number} at activity {i + 1} ({kind})" for i, kind in enumerate(kinds)]
        self.definition.initial |= dict.fromkeys(names, 0) | {names[0]: len(firsts)}
        trips = [
            self._add_trip(
                label=f"{number}_{i + 1}",
                origins=firsts + i,
                waiting=names[i],
                reached=names[i + 1],
                due=rules[i + 1].latest_start,
            )
            for i in stays[:-1].tolist()
        ]
        for i, trip in enumerate(trips):
            trip.arrived.extend(
                names[i + 1 :] + [name for later in trips[i + 1 :] for name in later.under_way]
            )
        # While the cohort is expected at an activity, whoever is elsewhere earns `late_arrival` as well.
        spans = [
            self._expected_span(rule, firsts + stay, stay == stays[-1])
            for rule, stay in zip(rules[1:], stays[1:], strict=True)
        ]
        edges = [0, *np.ravel(spans), *(time for rule in rules for time in (rule.opening, rule.closing))]
        times = np.unique(np.clip(edges, 0, self.until))
        absent = [scoring.late_arrival * ((start <= times) & (times < end)) for start, end in spans]
        for name, rule, own in zip(names, rules, [0, *absent], strict=True):
            there = np.where(
                (rule.opening <= times) & (times < rule.closing), scoring.performing, scoring.waiting
            )
            self.reward[name] = Schedule(times, (there + sum(absent) - own) / HOUR)
        travelling = Schedule(times, (scoring.modes.get("car", ModeScoring()).per_hour + sum(absent)) / HOUR)
        self.reward |= {name: travelling for trip in trips for name in trip.under_way}
        self.trips += trips

    def _expected_span(self, rule: ActivityScoring, stays: np.ndarray, last: bool) -> tuple[float, float]:
        """When a cohort should be at an activity. Without a latest start, the last one has no such time."""
        start = rule.latest_start if last or rule.latest_start < np.inf else _median(self.day.arrival[stays])
        length = rule.typical_duration if rule.latest_start < np.inf else np.nan
        if not length > 0:
            length = _median(self.day.departure[stays] - self.day.arrival[stays])
        return max(start, rule.opening), min(start + length, rule.closing)

    def _add_trip(self, label: str, origins: np.ndarray, waiting: str, reached: str, due: float) -> Trip:
        """Add a trip from the species `waiting` to the species `reached`."""
        people = self.scenario.population
        legs = self.scenario.plans.legs
        driven = np.flatnonzero(legs.driven[legs.first[origins[0]] : legs.first[origins[0] + 1]])
        if len(driven) > 1:
            raise InputError(
                f"A token network has one car leg a trip; {people.ids[people.person[origins[0]]]} has more."
            )
        car_legs = np.add.outer(driven, legs.first[origins]).ravel()
        given = [tuple(legs.route(leg).tolist()) for leg in car_legs] or [()] * len(origins)
        by_car = (legs.mode[car_legs] == CAR).all()  # Other modes choose among their given routes.
        routes = choose_routes(self.scenario, given, self.most_routes) if by_car else sorted(set(given))
        trip = Trip(origins=origins, legs=car_legs, routes=routes, due=due, waiting=waiting)
        other_seconds = legs.by_trip(legs.seconds)[origins].mean()
        if other_seconds:
            walking = f"trip {label} not driving"
            self._add_stage(trip, walking, reached, -1, other_seconds)
            reached = walking
        tokens = [f"token {label}_{number + 1}" for number in range(len(trip.routes))]
        tightest = [min(route[1:-1], key=self.capacity.__getitem__, default=-1) for route in trip.routes]
        route_capacity = [self.capacity[link] if link >= 0 else np.inf for link in tightest]
        stages: dict[Route, str] = {}
        for number, route in enumerate(trip.routes):
            # Cars start at the end of their first link, so that matters only where it is the bottleneck.
            first_link_limits = len(route) > 1 and self.capacity[route[0]] < sum(route_capacity)
            ahead = reached
            for k in reversed(range(0 if first_link_limits else 1, len(route))):
                if route[k:] not in stages:  # Routes share the species of the links that end them both.
                    name = f"trip {label}_{number + 1} on link {self.scenario.network.link_ids[route[k]]}"
                    stages[route[k:]] = name
                    seconds = self.scenario.network.free_seconds[route[k]] if k > 0 else 1
                    self._add_stage(trip, name, ahead, route[k] if k + 1 < len(route) else -1, seconds)
                    self.on_link[route[k]].append(name)
                ahead = stages[route[k:]]
            trip.departures.append(
                self._add_reaction([waiting, tokens[number]], [ahead], MEETING_RATE * DECAY / len(origins))
            )
            # Those whose given route was not chosen start on the first.
            uses_route = [each == route or (number == 0 and each not in trip.routes) for each in given]
            self._add_token(
                tokens[number],
                self.day.departure[origins[uses_route]],
                len(origins) / len(tokens),
                route_capacity[number],
            )
            if tightest[number] >= 0:
                self.feedbacks.append(
                    _Feedback(tokens[number], tokens[(number + 1) % len(tokens)], tightest[number])
                )
        return trip

    def _add_stage(self, trip: Trip, name: str, ahead: str, link: int, seconds: float) -> None:
        """Add the species `name` to a trip, with its move to the species `ahead`."""
        self.definition.initial[name] = 0
        self.moves.append(_Move(name, ahead, link, float(seconds)))
        trip.under_way.append(name)

    def _add_token(self, token: str, departures: Floats, share: float, capacity: float) -> None:
        """Add a route's token, and the control that makes it. Its rates start as those of `departures`.

        `share` is the route's even share of the cohort, in persons, and `capacity` its vehicles a second.
        """
        rate = token.replace("token ", "make_")
        planned = np.histogram(departures[~np.isnan(departures)], [*self.times, self.until])[0] / self.step
        least_rate = share / 100 / HOUR  # Policy search can raise only a rate that is above zero.
        self.definition.initial[token] = 0
        self.definition.control_species.add(token)
        self.definition.parameters[rate] = Schedule(self.times, planned + least_rate)
        most = max(least_rate, min(2 * capacity, 4 * share / self.step))
        self.controls.append(Control(rate, least_rate / 100, np.maximum(planned + least_rate, most)))
        self._add_reaction([], [token], rate)
        self._add_reaction([token], [], DECAY)


def _median(values: Floats) -> float:
    """Of the values that are not NaN; infinite if there is none."""
    return float(np.median(values[~np.isnan(values)])) if not np.isnan(values).all() else np.inf

"""The species, reactions and rewards of a token network. `tokens.py` describes the model."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from kineplan.errors import InputError, TooLargeError
from kineplan.kinetics import Control, Schedule
from kineplan.kinetics.models.definition import Definition, Reaction
from kineplan.traffic.routing import fastest_routes
from kineplan.traffic.scenario import CAR, ActivityScoring, Floats, ModeScoring, Scenario
from kineplan.traffic.simulation import Simulation

HOUR = 3600.0
MAX_TRIPS, MAX_SEARCHES, MAX_REACTIONS = 40, 200_000, 3000
DETOUR = 1.25  # A route takes at most this many times as long as the fastest.
DECAY = 1 / 60  # Of a token.
EAGERNESS = 20  # A token meets one of a whole waiting cohort this many times as fast as it decays.
CROWDING = 0.3  # A link that runs at capacity removes tokens, and converts them, at this share of the decay.
Route = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Trip:
    """One trip of a cohort. The arrays have an entry for each member."""

    origins: np.ndarray  # The activity that is left.
    legs: np.ndarray  # The car leg; empty if there is none.
    routes: list[Route]
    due: float  # The latest start of the activity that is reached.
    waiting: str  # The species before, on and after the trip.
    under_way: list[str]
    arrived: list[str] = field(default_factory=list)
    departures: list[int] = field(default_factory=list)  # The reaction that starts each route.


def _cohorts(scenario: Scenario) -> list[np.ndarray]:
    """For each distinct day, the first activity of everyone who has it."""
    people, members, trips = scenario.population, defaultdict(list), 0
    limit = min(MAX_TRIPS, MAX_SEARCHES // len(scenario.network.link_ids))
    for person, (first, end) in enumerate(pairwise(people.first)):
        key = (
            people.group[person],
            *(array[first:end].tobytes() for array in (people.kind, people.link, people.mode)),
        )
        if end - first > 1:
            trips += 0 if key in members else (~people.stage[first:end]).sum() - 1
            members[key].append(first)
        if trips > limit:
            raise TooLargeError(
                f"{scenario.name} has too many different trips for a token network: over {limit}."
            )
    if not members:
        raise InputError(f"Nobody in {scenario.name} travels.")
    return [np.array(firsts) for firsts in members.values()]


def _routes(scenario: Scenario, given: list[Route], most: int) -> list[Route]:
    """The commonest given routes, then the fastest through each link, if they are short and new enough."""
    network, chosen = scenario.network, [route for route, _ in Counter(given).most_common(max(1, most // 2))]
    if len(chosen[0]) < 2:
        return chosen
    via, seconds = (
        np.flatnonzero(network.car & (network.capacity > 0)).astype(np.int32),
        network.drive_seconds + 1,
    )
    there = fastest_routes(network, np.full_like(via, chosen[0][0]), via)
    on = fastest_routes(network, via, np.full_like(via, chosen[0][-1]))
    total, used = there.seconds + on.seconds, {link for route in chosen for link in route}
    for i in np.argsort(total, kind="stable")[: (total <= DETOUR * total.min()).sum()]:
        route = (
            *there.links[there.first[i] : there.first[i + 1]],
            *on.links[on.first[i] + 1 : on.first[i + 1]],
        )
        banned = any(
            route[k : k + len(turn)] == turn for turn in network.banned_turns for k in range(len(route))
        )
        new = seconds[[link for link in route if link not in used]].sum() > 0.2 * total[i]
        if len(chosen) < most and new and not banned and len(set(route)) == len(route):
            chosen.append(route)
            used.update(route)
    return sorted(tuple(map(int, route)) for route in chosen)


class TokenBuilder:
    """Fills `definition`, `controls`, `reward` and `trips`."""

    def __init__(self, scenario: Scenario, routes: int, step: float) -> None:
        self.scenario, self.most_routes, cohorts = scenario, routes, _cohorts(scenario)
        self.capacity = scenario.network.capacity / HOUR * scenario.settings.flow_factor
        self.day = Simulation(scenario).finish()
        self.until = step * np.ceil(
            max(24 * HOUR, np.nanmax(self.day.departure, initial=0) + 2 * HOUR) / step
        )
        self.times = np.arange(0, self.until, step)
        self.definition, self.step = Definition(), step
        self.controls, self.reward, self.trips = list[Control](), dict[str, Schedule](), list[Trip]()
        self.on_link: dict[int, list[str]] = defaultdict(list)
        self.moves: list[tuple[str, str, int, float]] = []  # From, to, the link that limits it, its seconds.
        self.crowded: list[tuple[str, str, int]] = []  # A token, the next route's, and its tightest link.
        for number, firsts in enumerate(cohorts, 1):
            self._cohort(number, firsts[np.argsort(self.day.departure[firsts], kind="stable")])
        self._join_cohorts()

    def _join_cohorts(self) -> None:
        """Add the reactions that depend on everyone who uses a link."""
        for here, there, link, seconds in self.moves:
            load = ("max", 1.0, ("+", 0.0, *self.on_link[link]))
            pace = 1 / seconds if link < 0 else ("min", 1 / seconds, ("/", self._capacity(link), load))
            self._react([here], [there], pace)
        for token, other, link in self.crowded:
            rate = (
                CROWDING
                * DECAY
                / max(1, self.capacity[link] * (self.scenario.network.drive_seconds[link] + 1))
            )
            for vehicle in self.on_link[link]:
                self._react([token, vehicle], [vehicle], rate)
                if other != token:
                    self._react([token, vehicle], [other, vehicle], rate)

    def _react(self, reactants: list[str], products: list[str], rate: Any) -> int:
        reactions = self.definition.reactions
        if len(reactions) == MAX_REACTIONS:
            raise TooLargeError(
                f"A token network of {self.scenario.name} needs over {MAX_REACTIONS} reactions."
            )
        name = f"{' + '.join(reactants) or 0} -> {' + '.join(products) or 0}"
        law = ("*", rate if isinstance(rate, str | tuple) else float(rate), *reactants)
        reactions.append(
            Reaction(name, dict.fromkeys(reactants, 1), dict.fromkeys(products, 1), law, False, name)
        )
        return len(reactions) - 1

    def _capacity(self, link: int) -> Any:
        windows = self.scenario.capacity_factors
        start, end, factor = (column[windows.link == link] for column in windows[1:])
        if not len(start):
            return float(self.capacity[link])
        times = np.unique(np.clip([0, *start, *end], 0, self.until))[:, None]
        left = np.where((start <= times) & (times < end), factor, 1).prod(axis=1)
        self.definition.parameters[f"capacity_{link}"] = Schedule(times[:, 0], self.capacity[link] * left)
        return f"capacity_{link}"

    def _cohort(self, number: int, firsts: np.ndarray) -> None:
        people = self.scenario.population
        person = people.person[firsts[0]]
        scoring = self.scenario.scoring[people.group[person]]
        stays = np.flatnonzero(~people.stage[firsts[0] : people.first[person + 1]])
        kinds = [people.kinds[people.kind[firsts[0] + stay]] for stay in stays]
        rules = [scoring.activities.get(kind, ActivityScoring()) for kind in kinds]
        names = [f"cohort {number} at activity {i + 1} ({kind})" for i, kind in enumerate(kinds)]
        self.definition.initial |= dict.fromkeys(names, 0) | {names[0]: len(firsts)}
        trips = [
            self._trip(
                f"{number}_{i + 1}", firsts + a, int(b - a), names[i], names[i + 1], rules[i + 1].latest_start
            )
            for i, (a, b) in enumerate(pairwise(stays))
        ]
        for i, trip in enumerate(trips):
            trip.arrived.extend(
                names[i + 1 :] + [name for later in trips[i + 1 :] for name in later.under_way]
            )
        spans = [
            self._expected(rule, firsts + stay, stay == stays[-1])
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

    def _expected(self, rule: ActivityScoring, stays: np.ndarray, last: bool) -> tuple[float, float]:
        """When a cohort should be at an activity. Without a latest start, the last one has no such time."""
        start = rule.latest_start if last or rule.latest_start < np.inf else _median(self.day.arrival[stays])
        length = rule.typical_duration if rule.latest_start < np.inf else np.nan
        if not length > 0:
            length = _median(self.day.departure[stays] - self.day.arrival[stays])
        return max(start, rule.opening), min(start + length, rule.closing)

    def _trip(
        self, label: str, origins: np.ndarray, legs: int, waiting: str, reached: str, due: float
    ) -> Trip:
        people, plans = self.scenario.population, self.scenario.plans
        driven = np.flatnonzero(people.mode[origins[0] : origins[0] + legs] == CAR)
        if len(driven) > 1:
            raise InputError(
                f"A token network has one car leg a trip; {people.ids[people.person[origins[0]]]} has more."
            )
        car_legs = np.add.outer(driven, origins).ravel()
        given = [tuple(plans.route(leg).tolist()) for leg in car_legs] or [()] * len(origins)
        trip = Trip(origins, car_legs, _routes(self.scenario, given, self.most_routes), due, waiting, [])
        other_seconds = people.leg_seconds[np.add.outer(origins, range(legs))].sum(axis=1).mean()
        if other_seconds:
            self._stage(trip, walking := f"trip {label} not driving", reached, -1, other_seconds)
            reached = walking
        tokens = [f"token {label}_{r + 1}" for r in range(len(trip.routes))]
        tightest = [min(route[1:-1], key=self.capacity.__getitem__, default=-1) for route in trip.routes]
        room = [self.capacity[link] if link >= 0 else np.inf for link in tightest]
        stages: dict[Route, str] = {}
        for r, route in enumerate(trip.routes):
            # Cars start at the end of their first link, so that matters only where it is the bottleneck.
            held = len(route) > 1 and self.capacity[route[0]] < sum(room)
            ahead = reached
            for k in reversed(range(0 if held else 1, len(route))):
                if route[k:] not in stages:  # Routes share the species of the links that end them both.
                    name = stages[route[k:]] = (
                        f"trip {label}_{r + 1} on link {self.scenario.network.link_ids[route[k]]}"
                    )
                    seconds = 1 + (k > 0) * self.scenario.network.drive_seconds[route[k]]
                    self._stage(trip, name, ahead, route[k] if k + 1 < len(route) else -1, seconds)
                    self.on_link[route[k]].append(name)
                ahead = stages[route[k:]]
            trip.departures.append(
                self._react([waiting, tokens[r]], [ahead], EAGERNESS * DECAY / len(origins))
            )
            mine = [each == route or (r == 0 and each not in trip.routes) for each in given]
            self._token(tokens[r], self.day.departure[origins[mine]], len(origins) / len(tokens), room[r])
            if tightest[r] >= 0:
                self.crowded.append((tokens[r], tokens[(r + 1) % len(tokens)], tightest[r]))
        return trip

    def _stage(self, trip: Trip, name: str, ahead: str, link: int, seconds: float) -> None:
        self.definition.initial[name] = 0
        self.moves.append((name, ahead, link, float(seconds)))
        trip.under_way.append(name)

    def _token(self, token: str, departures: Floats, share: float, capacity: float) -> None:
        """`share` is the route's even share of the cohort. The rates start as those of `departures`."""
        rate = token.replace("token ", "make_")
        planned = np.histogram(departures[~np.isnan(departures)], [*self.times, self.until])[0] / self.step
        trickle = share / 100 / HOUR  # Policy search can raise only a rate that is above zero.
        self.definition.initial[token] = 0
        self.definition.control_species.add(token)
        self.definition.parameters[rate] = Schedule(self.times, planned + trickle)
        most = max(trickle, min(2 * capacity, 4 * share / self.step))
        self.controls.append(Control(rate, trickle / 100, np.maximum(planned + trickle, most)))
        self._react([], [token], rate)
        self._react([token], [], DECAY)


def _median(values: Floats) -> float:
    return float(np.median(values[~np.isnan(values)])) if not np.isnan(values).all() else np.inf

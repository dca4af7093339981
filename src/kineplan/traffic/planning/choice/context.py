"""What a traveller's draw can see, how it chooses, and what time is worth to her."""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, int64
from kineplan.traffic.base.arrays import Floats, Indices, Record, Records
from kineplan.traffic.model.plans import LegArrays
from kineplan.traffic.model.times import Deadlines, Times
from kineplan.traffic.planning.choice.bounds import Bounds
from kineplan.traffic.routing.graph import Graph
from kineplan.traffic.routing.ledger import Ledger, Vehicle
from kineplan.traffic.routing.route_costs import LOG, TEST_CAR, Utilities
from kineplan.traffic.routing.search import CostWeights, Search, new_search
from kineplan.traffic.scoring.rules import LEAST_VALUE_OF_TIME, LegRules, Rules
from kineplan.traffic.scoring.utility import night_score, stay_score

TYPICAL_DELAY = 120.0
"""The value of time is the slope of the score over so many seconds."""

CANDIDATE = np.dtype(
    [
        ("departure", "f8"),
        ("arrival", "f8"),
        ("value", "f8"),  # The score of the trip; then that of the best day up to its arrival.
        ("loss", "f8"),  # What the trip costs in time, harm and money.
        ("night", "f8"),  # For a first trip, the score of the night that is in `value`.
        ("before", "i4"),  # That day's candidate for the trip before,
        ("first", "i4"),  # and for the first trip.
    ]
)


class Context(NamedTuple):
    graph: Graph
    ledger: Ledger
    rules: Rules
    leg_rules: LegRules
    legs: LegArrays
    vehicles: Records
    """By type."""
    mode_bits: Indices
    """By mode, as in `Vehicle`."""
    money: Floats
    """By person, the utils that a toll on one leg costs her for each unit of money."""
    bounds: Bounds
    ends: Deadlines
    """A draw overwrites its person's."""
    stage_ends: Deadlines
    times: Times
    """As expected. A draw overwrites its person's."""


class DrawSettings(NamedTuple):
    """How one round of draws chooses. `PlannerOptions` has more on those of the same name."""

    harm_weight: float = 1.0
    """1 for the total score, 0 for a best response."""
    toll_weight: float = 1.0
    """0 where tolls are only transfers."""
    noise: float = 0.0
    """The standard deviation of departures, in seconds, that plans should withstand."""
    noise_weight: float = 0.0
    temperature: float = 0.0
    least_gain: float = 0.0
    seed: int = 0
    window: float = 3600.0
    """At 0, departures stay as they are."""
    step: float = 30.0
    """The seconds between the candidates that are nearest to the present departure."""
    candidates: int = 31
    route_each_candidate: bool = False
    """Whether each candidate departure gets an exact search for a route of its own."""
    reroute: bool = True
    heuristic_weight: float = 1.0
    heuristic_growth: float = 0.0
    visits_per_second: float = np.inf


class Workspace(NamedTuple):
    """One thread's working memory."""

    candidates: Records
    """By trip and candidate."""
    cars: Records
    log: Records
    search: Search
    found: Indices
    """A read-only view of `search.route`, so that its routes take the same compiled code as given ones."""


def new_workspace(context: Context, candidates: int) -> Workspace:
    search = new_search(context.graph, spare_links=np.diff(context.legs.route_first).max(initial=0))
    most_trips = np.diff(context.rules.first).max()
    found = search.route.view()
    found.flags.writeable = False
    return Workspace(
        candidates=np.zeros((most_trips, candidates), CANDIDATE),
        cars=np.zeros(candidates, TEST_CAR),
        log=np.zeros(len(search.route), LOG),
        search=search,
        found=found,
    )


@inline
def route_span(context: Context, leg: int) -> slice:
    """Where a leg's route is in `route_links`."""
    return slice(context.legs.route_first[leg], context.legs.route_first[leg + 1])


@inline
def mode_rule(context: Context, person: int, leg: int) -> Record:
    return context.leg_rules.modes[context.leg_rules.row[person], context.legs.mode[leg]]


@inline
def activity_score(context: Context, person: int, activity: int, begins: float, ends: float) -> float:
    """For a person's first and last activity, the other end of the night is as expected."""
    rules = context.rules
    last = int64(context.bounds.last[person])
    if activity == rules.first[person]:
        return night_score(rules, person, last, ends, context.times.arrival[last])
    if activity == last:
        return night_score(rules, person, last, context.times.departure[rules.first[person]], begins)
    return stay_score(rules.activities[rules.group[person], rules.kind[activity]], begins, max(begins, ends))


@inline
def value_of_time(context: Context, person: int, origin: int, leg: int) -> float:
    """The score that a person loses by each second of a short delay, on a leg of the trip from `origin`."""
    reached = origin + 1
    begins = context.times.arrival[reached]
    ends = context.times.departure[reached]
    on_time = activity_score(context, person, reached, begins, ends)
    delayed = activity_score(context, person, reached, begins + TYPICAL_DELAY, ends)
    return max(
        LEAST_VALUE_OF_TIME, (on_time - delayed) / TYPICAL_DELAY - mode_rule(context, person, leg).per_second
    )


@inline
def utilities(context: Context, settings: DrawSettings, person: int, leg: int) -> Utilities:
    """What harm, money and distance are worth to a person on a driven leg."""
    money = settings.toll_weight * context.money[person]
    return Utilities(settings.harm_weight, money, mode_rule(context, person, leg).per_metre)


@inline
def vehicle_of(context: Context, leg: int) -> Vehicle:
    kind = context.vehicles[context.legs.vehicle_type[leg]]
    return Vehicle(kind.top_speed, kind.flow_units, int64(context.mode_bits[context.legs.mode[leg]]))


@inline
def cost_weights(worth: Utilities, per_second: float) -> CostWeights:
    """The same in seconds, for the router."""
    seconds = 1 / per_second
    return CostWeights(worth.harm * seconds, worth.money * seconds, max(0.0, -worth.metre) * seconds)

"""What a traveller's draw can see, how it chooses, and what time is worth to her."""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import Switch, inline, int64
from kineplan.traffic.base.arrays import Flags, Floats, Indices, Offsets, Record, Records
from kineplan.traffic.model.plans import LegArrays
from kineplan.traffic.model.times import Deadlines, Times
from kineplan.traffic.planning.choice.bounds import Bounds
from kineplan.traffic.routing.graph import Graph
from kineplan.traffic.routing.ledger import Ledger, Vehicle
from kineplan.traffic.routing.route_costs import LOG, TEST_CAR, Utilities
from kineplan.traffic.routing.search import Search, new_search
from kineplan.traffic.routing.transit.services import RIDER, Services
from kineplan.traffic.scoring.rules import LEAST_VALUE_OF_TIME, LegRules, Rules
from kineplan.traffic.scoring.utility import activity_score_within

TYPICAL_DELAY = 120.0
"""The value of time is the slope of the score over so many seconds."""

CANDIDATE = np.dtype(
    [
        ("departure", "f8"),
        ("arrival", "f8"),
        ("value", "f8"),  # The score of the trip; then that of the best day up to its arrival.
        ("loss", "f8"),  # What the trip costs in time, harm and money.
        ("own", "f8"),  # The score of the trip's time alone.
        ("night", "f8"),  # For a first trip, the score of the night that is in `value`.
        ("before", "i4"),  # That day's candidate for the trip before,
        ("first", "i4"),  # and for the first trip.
    ]
)
OPTION = np.dtype([("value", "f8"), ("trip", "i8")])
"""The best way to make a trip by one mode."""
TRIP_CHOICE = np.dtype(
    [
        ("mode", "i8"),  # In the best day so far,
        ("tried", "i8"),  # and in the one that is being tried.
        ("trip", "i8"),  # The way that she had, and its times.
        ("departure", "f8"),
        ("arrival", "f8"),
    ]
)


class Choices(NamedTuple):
    """The ways to make each trip. They are numbered as the trips of the context's legs are.

    Those that the plans have come first, so each has the number of the activity that it leaves.
    """

    chosen: Indices
    """By activity. A draw overwrites its person's."""
    first: Offsets
    """The trip from activity a has the alternatives from first[a] up to first[a + 1]."""
    mode: Indices
    """By way, its position in `chain_based`. The last stands for any mode that is not chosen among."""
    metres: Floats
    """By leg, as in `Legs`."""
    chain_based: Flags
    """By mode, whether its vehicle must be where a trip starts, and must come home."""
    place: Indices
    """By activity, a number that is the same where the place is."""
    single_trips: bool
    """Whether one trip of a subtour may change its mode alone."""


class Context(NamedTuple):
    graph: Graph
    ledger: Ledger
    services: Services
    rules: Rules
    leg_rules: LegRules
    legs: LegArrays
    choices: Choices
    has_ways: Switch
    """Whether anybody can ride transit, or change her mode."""
    vehicles: Records
    """By type."""
    mode_bits: Indices
    """By mode, as in `Vehicle`."""
    money: Floats
    """By person, the utils that a toll on one leg costs her for each unit of money."""
    weights: Floats
    """By person, how much her score counts."""
    slack: Floats
    """By person, how much of her own score she can still give up."""
    bounds: Bounds
    ends: Deadlines
    """A draw overwrites its person's."""
    stage_ends: Deadlines
    times: Times
    """As expected. A draw overwrites its person's."""


class DrawSettings(NamedTuple):
    """How one round of draws chooses. `PlannerOptions` has more on those of the same name."""

    noise: float = 0.0
    """The standard deviation of departures, in seconds, that plans should withstand."""
    noise_weight: float = 0.0
    smoothing: float = 0.0
    search_smoothing: float = 0.0
    temperature: float = 0.0
    least_gain: float = 0.0
    seed: int = 0
    window: float = 3600.0
    """At 0, departures stay as they are."""
    widening: float = 1.0
    """The factor on the window, for a departure that is not held."""
    step: float = 30.0
    """The seconds between the candidates that are nearest to the present departure."""
    candidates: int = 31
    reroute: bool = True
    heuristic_weight: float = 1.0
    heuristic_growth: float = 0.0
    visits_per_second: float = np.inf


class Workspace(NamedTuple):
    """One thread's working memory."""

    candidates: Records
    """By trip and candidate."""
    off_schedule: Records
    """One trip's candidates, as they turn out if she is early or late."""
    options: Records
    """By trip and mode."""
    day: Records
    """By trip, a `TRIP_CHOICE`."""
    earlier_ends: Deadlines
    """By trip, those from before the draw."""
    cars: Records
    riders: Records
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
        off_schedule=np.zeros(candidates, CANDIDATE),
        options=np.zeros((most_trips, len(context.choices.chain_based)), OPTION),
        day=np.zeros(most_trips, TRIP_CHOICE),
        earlier_ends=Deadlines(np.zeros(most_trips), np.zeros(most_trips)),
        cars=np.zeros(candidates, TEST_CAR),
        riders=np.zeros(candidates, RIDER),
        log=np.zeros(len(search.route), LOG),
        search=search,
        found=found,
    )


@inline
def trip_legs(context: Context, origin: int) -> tuple[int, int]:
    """The first leg of the way that is chosen for a trip, and the one after its last."""
    way = context.choices.chosen[origin]
    return context.legs.first[way], context.legs.first[way + 1]


@inline
def is_movable(context: Context, origin: int) -> bool:
    return not np.isnan(context.bounds.earliest[origin])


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
    last = context.bounds.last[person]
    return activity_score_within(context.rules, context.times, person, last, activity, begins, ends)


@inline
def value_of_time(context: Context, person: int, origin: int, leg: int) -> float:
    """The score that a person loses by each second of a short delay, on a leg of the trip from `origin`.

    An activity that she leaves at once passes the delay on.
    """
    times = context.times
    reached = origin + 1
    while (
        reached < context.bounds.last[person]
        and times.departure[reached] < times.arrival[reached] + TYPICAL_DELAY
    ):
        reached += 1
    begins = times.arrival[reached]
    ends = times.departure[reached]
    on_time = activity_score(context, person, reached, begins, ends)
    delayed = activity_score(context, person, reached, begins + TYPICAL_DELAY, ends)
    return max(
        LEAST_VALUE_OF_TIME, (on_time - delayed) / TYPICAL_DELAY - mode_rule(context, person, leg).per_second
    )


@inline
def utilities(context: Context, settings: DrawSettings, person: int, origin: int, leg: int) -> Utilities:
    """What harm, money, distance and time are worth to a person on a driven leg."""
    return Utilities(
        1 / context.weights[person],
        context.money[person],
        mode_rule(context, person, leg).per_metre,
        value_of_time(context, person, origin, leg),
        settings.smoothing,
    )


@inline
def vehicle_of(context: Context, leg: int) -> Vehicle:
    kind = context.vehicles[context.legs.vehicle_type[leg]]
    return Vehicle(kind.top_speed, kind.flow_units, int64(context.mode_bits[context.legs.mode[leg]]))


@inline
def score_beside(context: Context, person: int, origin: int, departure: float, arrival: float) -> float:
    """The score of the activities on either side of a trip."""
    times = context.times
    score = activity_score(context, person, origin, times.arrival[origin], departure)
    return score + activity_score(context, person, origin + 1, arrival, times.departure[origin + 1])

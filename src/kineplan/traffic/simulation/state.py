"""The state of a day under way, as arrays for the queue model's kernel.

A link keeps three first-in, first-out lists of cars, chained through the agents' `behind`:

- the *queue* of those that drive on it;
- the *waiting* list of those that depart from it;
- the *buffer* of those that have spent their flow credit, and are about to cross its end node.
"""

from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Indices, Records
from kineplan.traffic.base.frozen import frozen, once_each
from kineplan.traffic.base.heap import Heap
from kineplan.traffic.model.links import link_parameters
from kineplan.traffic.model.passages import NOT_LEFT, Passages
from kineplan.traffic.model.plans import LegArrays, Legs, Plans
from kineplan.traffic.model.population import Population
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.times import Deadlines, Times, deadlines, stage_deadlines
from kineplan.traffic.model.windows import NEVER, StepFunctions

NONE = -1
QUEUE, WAITING, BUFFER = range(3)
ACTIVITY_ENDS, TELEPORT_ENDS = range(2)
"""What the agenda holds. Within a second, the first comes before cars move and the second after."""
WHEEL_SECONDS = 2**12

LINK = np.dtype(
    [
        ("credit", "f8"),  # A car may leave while this is above zero.
        ("flow", "f8"),  # Cars per second, now.
        ("credited", "i4"),  # The last second whose credit is counted.
        ("flow_changes", "i4"),  # When `flow` does.
        ("space", "i4"),  # How many more cars the queue admits.
        ("drive", "i4"),
        ("head", "i4", 3),  # The first and last car of each of the three lists.
        ("tail", "i4", 3),
        ("moved", "i4"),  # When the buffer last filled from empty or released a car.
        ("node", "i4"),
        ("timer", "i4", 2),  # When the queue and the waiting list are next looked at, or NONE.
        ("next_timer", "i4", 2),  # In the same slot of the wheel.
        ("next_inlink", "i4"),  # The next link whose buffer holds cars for the same node.
        ("priority", "f4"),  # Of those, the least goes first. Negative until it is drawn.
        ("full_flow", "f8"),
    ]
)
AGENT = np.dtype(
    [
        ("at", "i8"),  # The position in `route_links`; NONE off the road.
        ("route_end", "i8"),
        ("leg", "i4"),  # The one that she is on, or else her next.
        ("ready", "i4"),  # When she may leave the queue.
        ("behind", "i4"),
        ("rank", "i4"),  # Her place in `by_rank`.
    ]
)
CLOCK = np.dtype(
    [
        ("now", "i8"),  # The next second to run.
        ("timers", "i8"),  # How many are set.
        ("crossing", "i8"),  # How many links have cars in their buffers.
        ("forced_moves", "i8"),
        ("seed", "i8"),
        ("stuck_seconds", "f8"),
        ("remove_stuck", "?"),
        ("departures_first", "?"),
    ],
    align=True,
)


class State(NamedTuple):
    clock: Records
    """One record."""
    links: Records
    agents: Records
    activity: Indices
    """The one that each person is at, or has left."""
    legs: LegArrays
    ends: Deadlines
    stage_ends: Deadlines
    capacity_factors: StepFunctions
    by_rank: Indices
    """Persons in the order in which they depart within a second."""
    agenda: Heap
    """When each person who is off the road moves next.

    The key is 2·second + what ends, and the item her rank.
    """
    wheel: Indices
    """By second modulo its length, the first timer: 2·link + list."""
    crossing: Indices
    """The links whose buffers hold cars."""
    first_inlink: Indices
    """By node."""
    times: Times
    passages: Passages
    stuck: Floats


def morning(scenario: Scenario, plans: Plans, noise: Floats | float, seed: int) -> State:
    """Everyone at her first activity, and the roads empty. The agenda is still to be filled."""
    people = scenario.population
    settings = scenario.settings
    links = _empty_links(scenario).copy()
    by_rank = _departure_order(people)
    agents = np.zeros(len(people), AGENT)
    agents["at"] = NONE
    agents["leg"] = plans.legs.first[people.first[:-1]]
    agents["rank"][by_rank] = np.arange(len(people))
    clock = np.zeros(1, CLOCK)
    clock["now"] = max(0, settings.start_time)
    clock["seed"] = seed
    clock["stuck_seconds"] = settings.stuck_seconds
    clock["remove_stuck"] = settings.remove_stuck
    clock["departures_first"] = settings.departures_first
    times = Times.unknown(plans)
    return State(
        clock=clock,
        links=links,
        agents=agents,
        activity=people.first[:-1].astype(np.int32),
        legs=plans.legs.arrays,
        ends=deadlines(scenario, plans, noise),
        stage_ends=stage_deadlines(scenario, plans),
        capacity_factors=link_parameters(scenario).capacity_factors,
        by_rank=by_rank,
        agenda=np.zeros(len(people) + 2, np.int64),
        wheel=np.full(WHEEL_SECONDS, NONE, np.int32),
        crossing=np.empty(len(links), np.int32),
        first_inlink=np.full(len(scenario.network.node_ids), NONE, np.int32),
        times=times,
        passages=blank_passages(scenario, plans.legs, times),
        stuck=np.full(len(people), np.nan),
    )


def blank_passages(scenario: Scenario, legs: Legs, times: Times) -> Passages:
    return Passages(
        route_first=legs.route_first,
        route_links=legs.route_links,
        leg_departure=times.leg_departure,
        left=np.full(len(legs.route_links), NOT_LEFT, np.int32),
        blocked=np.zeros(len(legs.route_links), np.uint16),
        drive_seconds=scenario.network.drive_seconds,
    )


@once_each
def _departure_order(people: Population) -> Indices:
    """MATSim ends the activities of one second in descending order of id."""
    return frozen(np.argsort(people.ids.astype(np.dtypes.StringDType()))[::-1].astype(np.int32))


@once_each
def _empty_links(scenario: Scenario) -> Records:
    parameters = link_parameters(scenario)
    links = np.zeros(len(parameters.flow), LINK)
    for name in ("credit", "flow", "full_flow"):
        links[name] = parameters.flow
    for name in ("head", "timer", "credited"):
        links[name] = NONE
    links["space"] = parameters.storage
    links["drive"] = parameters.drive_seconds
    links["node"] = scenario.network.to_node
    links["flow_changes"] = NEVER
    links["flow_changes"][scenario.capacity_factors.link] = 0
    return links

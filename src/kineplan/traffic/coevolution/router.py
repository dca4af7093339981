"""Routes on mean travel times: time-dependent A* with landmarks.

`routing.search` quotes each link's queue car by car, for the planner. This search reads one number from a
table, and so is faster. It also passes through the vertices at which a driver has no choice, without giving
them labels: in a network from a map, those are most.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, lean_kernel, part
from kineplan.parallel import Workers, run_tasks
from kineplan.traffic.base.arrays import Floats, Indices, Offsets, Record, Records, offsets
from kineplan.traffic.base.heap import Heap, pop, push
from kineplan.traffic.coevolution.mean_times import MeanTimes, delay
from kineplan.traffic.model.drive_times import DriveTimes, drive_time, drive_times
from kineplan.traffic.model.links import link_parameters
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import AreaTolls, CordonTolls, StepFunctions, look_up
from kineplan.traffic.routing.graph import DEAD_END, TICKS, Graph, lower_bound

REQUESTS_PER_TASK = 512


REQUEST = np.dtype(
    [
        ("time", "f8"),
        ("top_speed", "f8"),
        ("metre", "f8"),  # The seconds that the driver would give to save one,
        ("money", "f8"),  # and to save a unit of money.
        ("origin", "i4"),
        ("destination", "i4"),
    ]
)
DRIVE = np.dtype([("seconds", "f8"), ("metres", "f8"), ("money", "f8")])
_LABEL = np.dtype(
    [
        ("cost", "f4"),
        ("time", "f4"),  # Since the departure.
        ("remaining", "f4"),  # An estimate of the cost from here on.
        ("parent", "i4"),
        ("arc", "i4"),  # The first on the way from there,
        ("link", "i4"),  # and the last link.
        ("search", "i4"),  # The number of the search that wrote this label; minus it once the label is final.
    ]
)


class Conditions(NamedTuple):
    """What a driver expects on the roads."""

    times: MeanTimes
    drives: DriveTimes
    tolls: StepFunctions
    toll_at_entry: bool
    """Whether a toll is due only on coming from a link that has none."""
    toll_at_start: bool
    """Whether it is also due on leaving a first link that has one."""


class Found(NamedTuple):
    """Route i is links[first[i]:first[i + 1]]. Where there is none, that is empty."""

    first: Offsets
    links: Indices
    seconds: Floats


class _Search(NamedTuple):
    labels: Records
    """By vertex. The last is the goal's."""
    heap: Heap


def conditions_of(scenario: Scenario, times: MeanTimes) -> Conditions:
    tolls = scenario.tolls
    kind = isinstance(tolls, CordonTolls | AreaTolls), isinstance(tolls, AreaTolls)
    return Conditions(times, drive_times(scenario), link_parameters(scenario).tolls, *kind)


def find_routes(roads: Graph, conditions: Conditions, requests: Records, workers: Workers) -> Found:
    """The cheapest route for each of one or more `REQUEST`s."""
    tasks = np.split(requests, range(REQUESTS_PER_TASK, len(requests), REQUESTS_PER_TASK))
    done = run_tasks(_route_task, (roads, conditions), tasks, executor=workers.pool, threads=1)
    parts = [each for task in done for each in task]
    columns = (np.concatenate(column) for column in [*zip(*parts, strict=True)][1:])
    return Found(offsets(np.concatenate([np.diff(each.first) for each in parts])), *columns)


def _route_task(shared: tuple[Graph, Conditions], requests: Records) -> list[Found]:
    roads, conditions = shared
    vertices = len(roads.first)
    parts = []
    while count := len(requests):
        search = _Search(np.zeros(vertices, _LABEL), np.empty(len(roads.arcs) + 3, np.int64))
        links = np.empty(len(roads.onward) + 1 + 128 * count, np.int32)
        found = Found(np.zeros(count + 1, np.int64), links, np.zeros(count))
        done = _route_all(roads, conditions, search, requests, found)
        parts.append(Found(found.first[: done + 1], links[: found.first[done]], found.seconds[:done]))
        requests = requests[done:]
    return parts


@lean_kernel
def _route_all(roads: Graph, conditions: Conditions, search: _Search, requests: Records, found: Found) -> int:
    """Route until `found` may be full, and return how many requests are done."""
    for number in range(len(requests)):
        request = requests[number]
        at = found.first[number]
        if at + len(roads.onward) >= len(found.links):
            return number
        if request.origin == request.destination:
            found.links[at] = request.origin
            at += 1
        elif _search(roads, conditions, search, request, number + 1):
            at += _trace_back(roads, search, request.origin, found.links[at:])
            found.seconds[number] = search.labels[-1].time
        found.first[number + 1] = at
    return len(requests)


@part
def _search(roads: Graph, conditions: Conditions, search: _Search, request: Record, number: int) -> bool:
    """Label vertices in the order of their cost plus a bound on the rest.

    Return whether the goal is reached.
    """
    labels = search.labels
    heap = search.heap
    goal = len(labels) - 1
    start = roads.after[request.origin]
    target = roads.before[request.destination]
    speed_varies = len(conditions.drives.speeds.until) > 0 or request.top_speed < np.inf
    has_tolls = len(conditions.tolls.until) > 0
    _open(labels[goal], number, 0.0)
    _open(labels[start], number, 0.0)
    labels[start].cost = labels[start].time = 0
    labels[start].link = request.origin
    heap[0] = 0
    push(heap, 0, start)
    while heap[0]:
        vertex = pop(heap)
        if vertex == goal:
            return True
        here = labels[vertex]
        if here.search != number:
            continue
        here.search = -number
        for first_arc in range(roads.first[vertex], roads.first[vertex + 1]):
            at = first_arc
            time = float(here.time)
            cost = float(here.cost)
            before = here.link
            while True:
                arc = roads.arcs[at]
                now = request.time + time
                seconds = _free_seconds(conditions, request, arc.link, now) if speed_varies else arc.seconds
                seconds += delay(conditions.times, arc.link, now)
                if has_tolls:
                    cost += request.money * _toll(conditions, arc.link, now, before, before == request.origin)
                time += seconds
                # Every route has the last link. Its cost would only keep the search going for longer.
                cost += (seconds + request.metre * arc.metres) * (arc.link != request.destination)
                before = arc.link
                at = roads.onward[at]
                must_stop = arc.link == request.destination or arc.head == target or arc.head == start
                if at < 0 or must_stop:
                    break
            head = goal if arc.link == request.destination else arc.head
            there = labels[head]
            if there.search == -number or (at == DEAD_END and not must_stop):
                continue
            if there.search != number:
                _open(there, number, lower_bound(roads, head, target))
            if cost < there.cost:
                there.cost = cost
                there.time = time
                there.parent = vertex
                there.arc = first_arc
                there.link = arc.link
                push(heap, int(min(cost + there.remaining, 1e8) * TICKS), head)
    return False


@lean_kernel
def drive_routes(
    conditions: Conditions, requests: Records, first: Offsets, links: Indices, drives: Records
) -> None:
    """Work out the `DRIVE` that each request would have by a route of its own."""
    for number in range(len(requests)):
        request = requests[number]
        drive = drives[number]
        for at in range(first[number] + 1, first[number + 1]):
            now = request.time + drive.seconds
            drive.seconds += _free_seconds(conditions, request, links[at], now)
            drive.seconds += delay(conditions.times, links[at], now)
            drive.metres += conditions.drives.metres[links[at]]
            drive.money += _toll(conditions, links[at], now, links[at - 1], at == first[number] + 1)


@inline
def _free_seconds(conditions: Conditions, request: Record, link: int, now: float) -> float:
    return drive_time(conditions.drives, link, now, request.top_speed) + 1.0


@inline
def _open(label: Record, number: int, remaining: float) -> None:
    label.search = number
    label.cost = np.inf
    label.remaining = remaining


@inline
def _toll(conditions: Conditions, link: int, time: float, before: int, is_start: bool) -> float:
    """The toll for entering a link from the one `before`. A reward counts as none, or routes would loop."""
    toll = look_up(conditions.tolls, link, time)[0]
    may_be_inside = conditions.toll_at_entry and not (is_start and conditions.toll_at_start)
    if toll <= 0 or (may_be_inside and look_up(conditions.tolls, before, time)[0] != 0):
        return 0.0
    return toll


@inline
def _trace_back(roads: Graph, search: _Search, origin: int, links: Indices) -> int:
    """Write down the route to the goal, and return its length."""
    length = 0
    vertex = len(search.labels) - 1
    while vertex != roads.after[origin]:
        label = search.labels[vertex]
        begin = length
        at = label.arc
        while length == begin or links[length - 1] != label.link:
            links[length] = roads.arcs[at].link
            at = roads.onward[at]
            length += 1
        _reverse(links[begin:length])
        vertex = label.parent
    links[length] = origin
    _reverse(links[: length + 1])
    return length + 1


@inline
def _reverse(links: Indices) -> None:
    for at in range(len(links) // 2):
        links[at], links[-1 - at] = links[-1 - at], links[at]

"""Routes on mean travel times: time-dependent A* with landmarks.

`routing.search` quotes each link's queue car by car, for the planner. This search reads one number from a
table, and so is several times faster.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, int64, lean_kernel, part
from kineplan.parallel import Workers, run_tasks
from kineplan.traffic.base.arrays import Floats, Indices, Offsets, Record, Records, offsets
from kineplan.traffic.base.heap import Heap, pop, push
from kineplan.traffic.coevolution.mean_times import MeanTimes, delay
from kineplan.traffic.model.drive_times import DriveTimes, drive_time, drive_times
from kineplan.traffic.model.links import link_parameters
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import AreaTolls, CordonTolls, StepFunctions, look_up
from kineplan.traffic.routing.graph import OUT_OF_REACH, TICKS, Graph, lower_bound

REQUESTS_PER_TASK = 512

WEIGHT = 1.0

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
_LABEL = np.dtype(
    [
        ("cost", "f4"),
        ("time", "f4"),  # Since the departure.
        ("remaining", "f4"),  # An estimate of the cost from here on.
        ("parent", "i4"),
        ("link", "i4"),
        ("search", "i4"),  # The number of the search that wrote this label; minus it once the label is final.
    ]
)


class Roads(NamedTuple):
    graph: Graph
    times: MeanTimes
    drives: DriveTimes
    tolls: StepFunctions
    toll_at_entry: bool
    """Whether a toll is due only on coming from a link that has none."""
    toll_at_start: bool
    """Whether it is also due on leaving a first link that has one."""
    weight: float


class Found(NamedTuple):
    """Route i is links[first[i]:first[i + 1]]. Where there is none, that is empty."""

    first: Offsets
    links: Indices
    seconds: Floats
    cost: Floats
    """In seconds, with distance and tolls."""


class _Search(NamedTuple):
    labels: Records
    """By vertex. The last is the goal's."""
    heap: Heap


def roads_of(scenario: Scenario, graph: Graph, times: MeanTimes) -> Roads:
    tolls = scenario.tolls
    kind = isinstance(tolls, CordonTolls | AreaTolls), isinstance(tolls, AreaTolls)
    return Roads(graph, times, drive_times(scenario), link_parameters(scenario).tolls, *kind, WEIGHT)


def find_routes(roads: Roads, requests: Records, workers: Workers) -> Found:
    """The cheapest route for each of one or more `REQUEST`s."""
    tasks = np.split(requests, range(REQUESTS_PER_TASK, len(requests), REQUESTS_PER_TASK))
    done = run_tasks(_route_task, roads, tasks, executor=workers.pool, threads=1)
    parts = [each for task in done for each in task]
    columns = (np.concatenate(column) for column in [*zip(*parts, strict=True)][1:])
    return Found(offsets(np.concatenate([np.diff(each.first) for each in parts])), *columns)


def _route_task(roads: Roads, requests: Records) -> list[Found]:
    vertices = len(roads.graph.first)
    parts = []
    while count := len(requests):
        search = _Search(np.zeros(vertices, _LABEL), np.empty(len(roads.graph.arcs) + 3, np.int64))
        links = np.empty(vertices + 1 + 128 * count, np.int32)
        found = Found(np.zeros(count + 1, np.int64), links, np.zeros(count), np.zeros(count))
        done = _route_all(roads, search, requests, found)
        parts.append(
            Found(
                found.first[: done + 1], links[: found.first[done]], found.seconds[:done], found.cost[:done]
            )
        )
        requests = requests[done:]
    return parts


@lean_kernel
def _route_all(roads: Roads, search: _Search, requests: Records, found: Found) -> int:
    """Route until `found` may be full, and return how many requests are done."""
    for number in range(len(requests)):
        request = requests[number]
        at = found.first[number]
        if at + len(search.labels) >= len(found.links):
            return number
        if request.origin == request.destination:
            found.links[at] = request.origin
            at += 1
        elif _search(roads, search, request, number + 1):
            at += _trace_back(search, roads.graph.after[request.origin], request.origin, found.links[at:])
            found.seconds[number] = search.labels[-1].time
            found.cost[number] = search.labels[-1].cost
        else:
            found.cost[number] = np.inf
        found.first[number + 1] = at
    return len(requests)


@part
def _search(roads: Roads, search: _Search, request: Record, number: int) -> bool:
    """Label vertices in the order of their cost plus a bound on the rest.

    Return whether the goal is reached.
    """
    graph = roads.graph
    labels = search.labels
    heap = search.heap
    goal = len(labels) - 1
    start = graph.after[request.origin]
    target = graph.before[request.destination]
    speed_varies = len(roads.drives.speeds.until) > 0 or request.top_speed < np.inf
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
        now = request.time + here.time
        for at in range(graph.first[vertex], graph.first[vertex + 1]):
            arc = graph.arcs[at]
            head = goal if arc.link == request.destination else int64(arc.head)
            there = labels[head]
            if there.search == -number:
                continue
            if there.search != number:
                _open(there, number, roads.weight * lower_bound(graph, head, target))
            seconds = float(arc.seconds)
            if speed_varies:
                seconds = drive_time(roads.drives, arc.link, now, request.top_speed) + 1.0
            seconds += delay(roads.times, arc.link, now)
            cost = here.cost + seconds + request.metre * arc.metres
            if cost < there.cost and len(roads.tolls.until):
                cost += request.money * _toll(roads, arc.link, now, here.link, vertex == start)
            if cost < there.cost and there.remaining < OUT_OF_REACH / 2:
                there.cost = cost
                there.time = here.time + seconds
                there.parent = vertex
                there.link = arc.link
                push(heap, int(min(cost + there.remaining, 1e8) * TICKS), head)
    return False


@inline
def _open(label: Record, number: int, remaining: float) -> None:
    label.search = number
    label.cost = np.inf
    label.remaining = remaining


@inline
def _toll(roads: Roads, link: int, time: float, before: int, is_start: bool) -> float:
    """The toll for entering a link from the one `before`. A reward counts as none, or routes would loop."""
    toll = look_up(roads.tolls, link, time)[0]
    may_be_inside = roads.toll_at_entry and not (is_start and roads.toll_at_start)
    if toll <= 0 or (may_be_inside and look_up(roads.tolls, before, time)[0] != 0):
        return 0.0
    return toll


@inline
def _trace_back(search: _Search, start: int, origin: int, links: Indices) -> int:
    """Write down the route to the goal, and return its length."""
    length = 1
    vertex = len(search.labels) - 1
    while vertex != start:
        vertex = search.labels[vertex].parent
        length += 1
    vertex = len(search.labels) - 1
    for at in range(length - 1, 0, -1):
        links[at] = search.labels[vertex].link
        vertex = search.labels[vertex].parent
    links[0] = origin
    return length

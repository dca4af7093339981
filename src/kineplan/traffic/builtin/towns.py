"""Towns of drivers: the paper's SynthTown, a grid city of any size, and a bottleneck."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Objects
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.parameters import ActivityScoring, Scoring, Settings
from kineplan.traffic.model.plans import Legs, Plans
from kineplan.traffic.model.population import ActivityDetails, PersonDetails, Population
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.routing.filling import with_fastest_routes

HOUR = 3600.0
HOME = ActivityScoring(12 * HOUR, minimal_duration=8 * HOUR)
WORK = ActivityScoring(8 * HOUR, 7 * HOUR, 18 * HOUR, latest_start=9 * HOUR, minimal_duration=6 * HOUR)
SHOP = ActivityScoring(1 * HOUR, opening=8 * HOUR, closing=21 * HOUR)
LARGEST_GRID = 500
MOST_PEOPLE = 5_000_000


def synthtown(*, people: int = 2000, flow_factor: float = 0.41) -> Scenario:
    """Nine parallel routes from one home to one workplace. All leave at 06:00 by the one through link 6.

    Args:
        people: How many commute.
        flow_factor: A factor on every link's capacity.
    """
    arc = [(-865, 5925), (-2498, 4331), (-3829, 3215), (-4698, 1711)]
    middle = [*arc, (-5000, 0), *((x, -y) for x, y in reversed(arc))]
    places = [(-20000, 0), (-15000, 0), *middle, (0, 0), (5000, 0), (5000, -10000), (-20000, -10000)]
    rows = [
        (0, 1, 10000, 36000),
        *((1, node, 10000, 3600) for node in range(2, 11)),
        *((node, 11, 5000, 1000) for node in range(2, 11)),
        (11, 12, 10000, 36000),
        (12, 13, 10000, 36000),
        (13, 14, 35000, 36000),
        (14, 0, 10000, 36000),
    ]
    tail, head, length, capacity = np.transpose(rows)
    network = road_network(places, tail, head, length=length, freespeed=27.78, capacity=capacity)
    scenario = daily_tours(
        "synthtown",
        network,
        {"h": HOME, "w": WORK},
        ("h", "w", "h"),
        links=np.tile([0, 19, 0], (people, 1)),
        end_time=[6 * HOUR, np.nan, np.nan],
        duration=[np.nan, 8 * HOUR, np.nan],
        settings=Settings(flow_factor=flow_factor),
    )
    to_work = np.array([0, 5, 14, 19], np.int32)
    morning_legs = np.arange(0, 2 * people, 2)
    plans = scenario.plans.with_routes(morning_legs, np.full(people, len(to_work)), np.tile(to_work, people))
    return replace(scenario, plans=plans)


def grid(size: int = 10, people: int = 2000, *, capacity: float = 600, seed: int = 0) -> Scenario:
    """A square city. Each person leaves home between 07:00 and 08:00, works near the centre, then shops.

    Args:
        size: The crossings along each side. They are 500 m apart.
        people: How many live there.
        capacity: The cars an hour that a street takes each way.
        seed: It decides where they live, work and shop, and when they leave.
    """
    if not (2 <= size <= LARGEST_GRID and 1 <= people <= MOST_PEOPLE and 0 < capacity < np.inf):
        raise InputError(
            f"A grid needs a size from 2 to {LARGEST_GRID}, 1 to {MOST_PEOPLE:,} people and some capacity."
        )
    node = np.arange(size * size).reshape(size, size)
    low = np.append(node[:, :-1], node[:-1])
    high = np.append(node[:, 1:], node[1:])
    places = 500.0 * np.stack(np.divmod(node.ravel(), size), axis=1)
    tail = np.append(low, high)
    head = np.append(high, low)
    network = road_network(places, tail, head, length=500, freespeed=50 / 3.6, capacity=capacity)
    random = np.random.default_rng(seed)
    off_centre = np.linalg.norm((places[tail] + places[head]) / 2 - places.mean(axis=0), axis=1)
    jobs = np.exp(-0.5 * (off_centre / (500 * size / 6)) ** 2)
    home, shop = random.integers(len(tail), size=(2, people))
    work = random.choice(len(tail), people, p=jobs / jobs.sum())
    end_time = np.full((people, 4), np.nan)
    end_time[:, 0] = random.integers(7 * 3600, 8 * 3600, people)
    return daily_tours(
        f"grid-{size}-{people}-{capacity:g}",
        network,
        {"home": HOME, "work": WORK, "shop": SHOP},
        ("home", "work", "shop", "home"),
        links=np.stack([home, work, shop, home], axis=1),
        end_time=end_time,
        duration=[np.nan, 8 * HOUR, HOUR, np.nan],
    )


def bottleneck(cars: int = 3000, capacity: float = 1000, early: float = 3, late: float = 12) -> Scenario:
    """Vickrey's: all are due at 09:00 beyond a narrow link. An hour costs 6 driving, `early` or `late`."""
    places = [(10 * node, 0) for node in range(4)]
    wide = 1e5
    road = road_network(
        places, range(3), range(1, 4), length=10, freespeed=100, capacity=[wide, capacity, wide]
    )
    road = replace(road, lanes=np.full(3, cars))  # Room for the whole queue.
    kinds = {
        "home": ActivityScoring(scored=False),
        "work": ActivityScoring(HOUR, 9 * HOUR, latest_start=9 * HOUR),
    }
    scoring = Scoring(kinds, performing=0, waiting=-early, late_arrival=-late)
    links = np.tile([0, 2], (cars, 1))
    return daily_tours(
        "bottleneck", road, scoring, ("home", "work"), links=links, end_time=[8 * HOUR, np.nan]
    )


def _numbered(count: int) -> Objects:
    return np.arange(1, count + 1).astype(str).astype(object)


def road_network(
    places: ArrayLike,
    tail: ArrayLike,
    head: ArrayLike,
    *,
    length: ArrayLike,
    freespeed: ArrayLike,
    capacity: ArrayLike,
) -> Network:
    """One-lane car links between the nodes at `places`, by their positions there. Ids count from 1."""
    x, y = np.array(places, float).T
    links = np.size(tail)
    return Network(
        node_ids=_numbered(len(x)),
        node_x=x,
        node_y=y,
        link_ids=_numbered(links),
        from_node=np.array(tail, np.int32),
        to_node=np.array(head, np.int32),
        length=np.full(links, length, float),
        freespeed=np.full(links, freespeed, float),
        capacity=np.full(links, capacity, float),
        lanes=np.ones(links),
        modes=np.full(links, "car", object),
    )


def daily_tours(
    name: str,
    network: Network,
    scoring: Scoring | Mapping[str, ActivityScoring],
    kinds: tuple[str, ...],
    *,
    links: np.ndarray,
    end_time: ArrayLike,
    duration: ArrayLike = np.nan,
    settings: Settings = Settings(),  # noqa: B008
) -> Scenario:
    """A scenario in which everyone drives the fastest routes through the same `kinds` of activity.

    `links` has a row for each person and a column for each activity; the times broadcast to it.
    """
    scoring = scoring if isinstance(scoring, Scoring) else Scoring(scoring)
    people = len(links)
    link = np.ravel(links)
    names = tuple(scoring.activities)
    population = Population(
        ids=_numbered(people),
        group=np.zeros(people, np.int32),
        first=np.arange(people + 1) * len(kinds),
        kind=np.tile(np.array([names.index(kind) for kind in kinds], np.int32), people),
        link=link,
        x=network.node_x[network.to_node[link]],
        y=network.node_y[network.to_node[link]],
        kinds=names,
        person_details=PersonDetails.blank(people),
        activity_details=ActivityDetails.blank(len(link)),
    )
    legs = Legs.by_car(population)
    plans = Plans(
        end_time=np.full(np.shape(links), end_time, float).ravel(),
        duration=np.full(np.shape(links), duration, float).ravel(),
        legs=with_fastest_routes(network, legs, np.arange(len(legs))),
    )
    return Scenario(name, network, population, plans, (scoring,), settings)

"""The transit router, against brute force and against the routes that MATSim chose."""

import json
from dataclasses import replace
from functools import cache
from itertools import combinations, pairwise
from math import ceil, dist, inf

import numpy as np
import pytest

from kineplan import InputError
from kineplan.traffic.base.arrays import objects, offsets
from kineplan.traffic.builtin import HOME, WORK, daily_tours, road_network
from kineplan.traffic.formats.matsim.config import Config
from kineplan.traffic.formats.matsim.plans_writing import write_plans
from kineplan.traffic.formats.matsim.population import read_steps
from kineplan.traffic.formats.matsim.reading import read_scenario
from kineplan.traffic.formats.matsim.rides import with_rides
from kineplan.traffic.formats.matsim.timetable import read_router_settings, read_timetable
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.model.parameters import ModeScoring, Settings, Teleport
from kineplan.traffic.model.plans import NO_RIDE
from kineplan.traffic.model.transit import RouterSettings, Timetable
from kineplan.traffic.model.vehicles import Fleet
from kineplan.traffic.routing.transit import journeys
from kineplan.traffic.routing.transit.costs import group_rates
from kineplan.traffic.routing.transit.trips import scenario_tables, transit_trips, trip_requests

WALK = Teleport(speed=1.0, detour=1.25)


def town(points, routes, trips, transfers=(), **settings):
    """Stop i lies at the end of link i. A route is its halts and its departures; a trip is its two points.

    A halt is (stop, arrival, departure, allows boarding, allows alighting).
    """
    count = len(points)
    stops = np.arange(count)
    points = np.array(points, float)
    network = road_network(points, np.roll(stops, 1), stops, length=100.0, freespeed=10, capacity=1000)
    halts = np.array([halt for route, _ in routes for halt in route], float).reshape(-1, 5)
    halts_first = offsets(np.array([len(route) for route, _ in routes], int))
    times = [time for _, departures in routes for time in departures]
    timetable = Timetable(
        stop_ids=objects(f"s{stop}" for stop in stops),
        stop_link=stops,
        stop_x=points[:, 0],
        stop_y=points[:, 1],
        stop_blocks_lane=np.zeros(count),
        line_ids=objects("line", len(routes)),
        route_ids=objects(f"r{route}" for route in range(len(routes))),
        route_mode=objects("bus", len(routes)),
        links_first=halts_first,
        halts_first=halts_first,
        departures_first=offsets(np.array([len(departures) for _, departures in routes], int)),
        links=halts[:, 0],
        halt_stop=halts[:, 0],
        arrival_offset=halts[:, 1],
        departure_offset=halts[:, 2],
        awaits_departure=np.ones(len(halts)),
        allows_boarding=halts[:, 3],
        allows_alighting=halts[:, 4],
        departure_ids=objects(map(str, times)),
        departure_time=times,
        departure_vehicle=objects("", len(times)),
        transfer_from=[start for start, _ in transfers],
        transfer_to=[end for _, end in transfers],
        transfer_seconds=list(dict(transfers).values()),
        fleet=Fleet(),
    )
    scenario = daily_tours(
        "town",
        network,
        {"home": HOME, "work": WORK},
        ("home", "work"),
        links=np.tile([0, count - 1], (len(trips), 1)),
        end_time=np.tile([0, np.nan], (len(trips), 1)),
        settings=Settings(transit_modes=("pt",), **settings),
    )
    x, y = np.array(trips, float).reshape(-1, 2).T
    people = replace(scenario.population, x=x, y=y)
    return replace(scenario, population=people, timetable=timetable, teleports={"walk": WALK})


class RandomTown:
    """A small timetable with rings, bans and dwells, and the rules of travel on it, spelt out slowly."""

    def __init__(self, seed, trips=12):
        rng = np.random.default_rng(seed)
        self.is_current = bool(seed % 2)
        self.points = rng.uniform(0, 4000, (10, 2)).tolist()
        self.routes = [self.random_route(rng) for _ in range(7)]
        self.given = {tuple(rng.integers(10, size=2).tolist()): int(rng.integers(300)) for _ in range(5)}
        self.trips = rng.uniform(0, 4000, (trips, 2, 2)).tolist()
        self.departures = rng.uniform(0, 1500, trips)
        self.router = RouterSettings(
            *(rng.choice(each) for each in ([300, 900], [0, 300], [0, 800], [0, 60]))
        )
        self.router = replace(self.router, direct_walk_factor=rng.choice([1, 2, inf]))
        scenario = town(self.points, self.routes, self.trips, self.given, current_dialect=self.is_current)
        walk, ride, wait = rng.choice([0.0, 6.0, 18.0], 3)
        self.switch, per_metre = rng.choice([0, 0.3]), rng.choice([0, 2e-4])
        scoring = replace(
            scenario.scoring[0],
            modes={"walk": ModeScoring(-walk, -per_metre), "pt": ModeScoring(-ride, 0, -per_metre)},
            performing=6.0,
            utility_of_money=2.0,
            waiting_for_transit=-wait,
            line_switch=-self.switch,
        )
        self.walk, self.ride, self.wait = (np.array([walk, ride, wait]) + 6) / 3600
        self.per_metre = 0 if self.is_current else per_metre
        self.scenario = replace(scenario, scoring=(scoring,), transit_router=self.router)
        self.origins = self.scenario.population.trips[0]
        self.calls = [halt[0] for halts, _ in self.routes for halt in halts]

    @staticmethod
    def random_route(rng):
        halts = []
        time = 0
        for stop in rng.integers(10, size=rng.integers(2, 6)).tolist():
            dwell = int(rng.choice([0, 0, 40]))
            halts.append((stop, time, time + dwell, rng.random() < 0.9, rng.random() < 0.9))
            time += dwell + int(rng.integers(1, 5)) * 60
        return halts, sorted((rng.integers(-5, 70, rng.integers(7)) * 60).tolist())

    def on_foot(self, start, end):
        metres = dist(start, end) * WALK.detour
        return ceil(metres), ceil(metres) * self.walk + metres * self.per_metre

    def near(self, point):
        away = {stop: dist(point, self.points[stop]) for stop in self.calls}
        counted = set(self.calls) if self.is_current else self.calls
        radius = self.router.search_radius
        if sum(away[stop] <= radius for stop in counted) < 2:
            radius = min(away.values()) + self.router.extension_radius
        return [stop for stop in away if away[stop] <= radius]

    def changes(self, start):
        for end in set(self.calls):
            beeline = dist(self.points[start], self.points[end])
            walking = ceil(beeline * WALK.detour)
            waiting = self.router.added_transfer_seconds
            if (start, end) in self.given:
                walking, waiting = self.given[start, end], 0
            elif beeline > self.router.most_transfer_metres:
                continue
            elif self.is_current:
                walking, waiting = max(walking, waiting), 0
            cost = self.switch + walking * self.walk + waiting * self.wait + beeline * self.per_metre
            yield end, walking + waiting, cost

    def rides(self, stop, time):
        """Every ride from a stop, on every vehicle that has not left: its route, end, arrival and cost."""
        for route, (halts, departures) in enumerate(self.routes):
            for on, off in combinations(range(len(halts)), 2):
                here, arrives, leaves, may_board, _ = halts[on]
                if here != stop or not may_board or not halts[off][4]:
                    continue
                metres = sum(
                    dist(self.points[a[0]], self.points[b[0]]) for a, b in pairwise(halts[on : off + 1])
                )
                cost = (halts[off][1] - leaves) * self.ride + metres * 2 * self.per_metre
                cost += (leaves - arrives) * max(self.ride - self.wait, 0)
                for start in departures:
                    if start + leaves >= time:
                        waiting = (start + leaves - time) * self.wait
                        yield route, halts[off][0], start + halts[off][1], cost + waiting

    def least_cost(self, origin, destination, departure):
        exits = {stop: self.on_foot(self.points[stop], destination)[1] for stop in self.near(destination)}

        @cache
        def from_boarding(stop, time):
            return min((cost + from_alighting(*end) for _, *end, cost in self.rides(stop, time)), default=inf)

        @cache
        def from_alighting(stop, time):
            onward = (cost + from_boarding(end, time + seconds) for end, seconds, cost in self.changes(stop))
            return min([exits.get(stop, inf), *onward])

        best = inf
        for stop in self.near(origin):
            seconds, cost = self.on_foot(origin, self.points[stop])
            best = min(best, cost + from_boarding(stop, ceil(departure) + seconds))
        walking = self.on_foot(origin, destination)[1]
        return best if best < walking * self.router.direct_walk_factor else walking

    def cost_of(self, legs, trip):
        """Follow a trip's legs. Each ride must be one that the rider can catch, and end when promised."""
        origin, destination = self.trips[trip]
        time = ceil(self.departures[trip])
        total = 0.0
        stop = None
        for leg in range(legs.first[trip], legs.first[trip + 1]):
            route, access, egress = legs.ride[leg].tolist()
            if route != NO_RIDE:
                if stop is None:
                    seconds, cost = self.on_foot(origin, self.points[access])
                    ready = ceil(self.departures[trip]) + seconds
                else:
                    seconds, cost = next(each[1:] for each in self.changes(stop[0]) if each[0] == access)
                    ready = stop[1] + seconds
                assert time <= ready
                stop = egress, time + legs.seconds[leg]
                total += cost + min(
                    each[3] for each in self.rides(access, ready) if each[:3] == (route, *stop)
                )
            time += legs.seconds[leg]
        return total + self.on_foot(self.points[stop[0]] if stop else origin, destination)[1]


def test_the_router_equals_brute_force():
    rides = []
    for seed in range(120):
        case = RandomTown(seed)
        legs = transit_trips(case.scenario, case.origins, case.departures, threads=1)
        least = [case.least_cost(*trip, time) for trip, time in zip(case.trips, case.departures, strict=True)]
        followed = [case.cost_of(legs, trip) for trip in range(len(least))]
        np.testing.assert_allclose(followed, least, atol=1e-4, err_msg=f"seed {seed}")
        rides += legs.by_trip(legs.ride["route"] != NO_RIDE).tolist()
    assert all(rides.count(count) > 20 for count in range(4))


def test_neither_threads_nor_room_change_the_result(monkeypatch):
    case = RandomTown(3, trips=1000)
    requests = trip_requests(case.scenario, case.origins, case.departures)
    arguments = scenario_tables(case.scenario), group_rates(case.scenario), 2.0, requests
    alone = journeys.cheapest_journeys(*arguments, threads=1)
    monkeypatch.setattr(journeys, "FIRST_LABELS_PER_STOP", 1)
    together = journeys.cheapest_journeys(*arguments, threads=3)
    assert len(alone.rides) > 500
    assert all(np.array_equal(*pair) for pair in zip(alone, together, strict=True))


def two_lines(**settings):
    """East to stop 1, and on from there 100 s later. The walk to the first stop takes 100 s."""
    first = [(0, 0, 0, True, True), (1, 200, 200, True, True)], [1000]
    second = [(1, 0, 30, True, True), (2, 330, 330, True, True)], [1300]
    return town([(0, 0), (3000, 0), (6000, 0)], [first, second], [[(0, 80), (6000, 40)]], **settings)


def test_legs_in_the_dialect_of_2019():
    legs = transit_trips(two_lines(), [0], [800])
    assert [legs.modes[mode] for mode in legs.mode] == ["transit_walk", "pt", "pt", "transit_walk"]
    assert legs.seconds.tolist() == [100, 300, 430, 50]
    assert legs.metres.tolist() == [100, 100, 100, 50]
    assert (legs.start_link.tolist(), legs.end_link.tolist()) == ([0, 0, 1, 2], [0, 1, 2, 2])
    assert legs.stage[["kind", "x", "duration"]][:3].tolist() == [(0, 0, 0), (0, 3000, 0), (0, 6000, 0)]
    assert legs.route_attributes[2].get("") == "PT1===s1===line===r1===s2"
    assert legs.filled_in.all()


def test_legs_in_todays_dialect():
    legs = transit_trips(two_lines(current_dialect=True), [0], [800])
    assert [legs.modes[mode] for mode in legs.mode] == ["walk", "pt", "walk", "pt", "walk"]
    assert {attributes.get("routingMode") for attributes in legs.attributes} == {"pt"}
    assert legs.route_attributes[3].get("type") == "default_pt"
    assert json.loads(legs.route_attributes[3].get("")) == {
        "transitRouteId": "r1",
        "boardingTime": "00:21:40",
        "transitLineId": "line",
        "accessFacilityId": "s1",
        "egressFacilityId": "s2",
    }


@pytest.mark.parametrize(("departure", "legs"), [(900, 4), (900.5, 1)])
def test_a_rider_who_would_miss_the_last_vehicle_walks(departure, legs):
    assert len(transit_trips(two_lines(), [0], [departure])) == legs


@pytest.mark.parametrize("current_dialect", [False, True])
def test_written_rides_are_read_again(tmp_path, current_dialect):
    scenario = two_lines(current_dialect=current_dialect)
    trips = transit_trips(scenario, [0], [800])
    legs = scenario.plans.legs.with_trips(np.array([0]), replace(trips, filled_in=~trips.filled_in))
    write_plans(scenario, replace(scenario.plans, legs=legs), tmp_path / "plans.xml")
    read = given_legs(scenario, tmp_path / "plans.xml")
    for column in ("ride", "seconds", "metres", "start_link", "end_link"):
        assert np.array_equal(getattr(read, column), getattr(legs, column))


def test_no_routes_and_no_trips():
    scenario = town([(0, 0), (9, 9)], [], [[(0, 0), (800, 0)]])
    assert transit_trips(scenario, [0], [0]).seconds.tolist() == [1000]
    assert not len(transit_trips(two_lines(), [], []))


def test_what_cannot_be_routed_is_refused():
    with pytest.raises(InputError, match="no place or no time"):
        transit_trips(two_lines(), [0], [np.nan])
    with pytest.raises(InputError, match="activities that a trip leaves"):
        transit_trips(two_lines(), [1], [0])
    with pytest.raises(InputError, match="has no timetable"):
        transit_trips(replace(two_lines(), timetable=None), [0], [0])


# Against MATSim


def given_legs(scenario, path):
    problems = Problems()
    steps = read_steps(path, scenario.network, ("car",), problems, "subpopulation", {})
    legs = steps.divided()[1].legs
    legs = with_rides(legs, scenario.timetable, scenario.network, ("pt",), steps.leg_place, problems)
    problems.stop_if_any()
    return legs


def rerouted(config, plans):
    """A scenario, the origins of its trips by transit, and their legs: in the file, and from our router."""
    problems = Problems()
    modules = Config(config, problems)
    scenario = read_scenario(config, plans=plans)
    schedule = modules["transit"].needed_file("transitScheduleFile")
    scenario = replace(
        scenario,
        timetable=read_timetable(schedule, scenario.network, Fleet(), problems),
        transit_router=read_router_settings(modules["transitRouter"]),
    )
    legs = given_legs(scenario, plans)
    origins = np.unique(legs.origin[legs.by_modes(["pt", "transit_walk"])])
    ours = transit_trips(scenario, origins, scenario.plans.end_time[origins])
    return scenario, origins, legs.of_trips(origins), ours


def test_matsim_chooses_the_same_rides_and_runs_ours(shared, referee, tmp_path):
    config = shared / "data/matsim/pt-tutorial/config.xml"
    own = referee(config, "--plans", config.with_name("population.xml"))
    scenario, origins, theirs, ours = rerouted(config, tmp_path / "referee0/matsim/output_plans.xml.gz")
    assert np.array_equal(ours.first, theirs.first)
    assert np.array_equal(ours.ride, theirs.ride)
    np.testing.assert_allclose(ours.seconds, theirs.seconds, atol=1)
    np.testing.assert_allclose(ours.metres, theirs.metres, atol=1e-5)
    legs = scenario.plans.legs.with_trips(origins, replace(ours, filled_in=~ours.filled_in))
    write_plans(scenario, replace(scenario.plans, legs=legs), tmp_path / "ours.xml")
    run = referee(config, "--plans", tmp_path / "ours.xml")
    assert run["trips"] == own["trips"] == 2228
    assert run["mean_trip_min"] == pytest.approx(own["mean_trip_min"], rel=0.001)

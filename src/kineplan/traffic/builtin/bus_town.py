"""A small town with buses, in which people choose their modes."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from kineplan.traffic.base.arrays import objects
from kineplan.traffic.builtin.towns import HOUR, grid
from kineplan.traffic.model.attributes import STRING, Attributes
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.parameters import ModeScoring, Settings
from kineplan.traffic.model.replanning import Replanning, Strategy, SubtourChoice
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.transit import Timetable
from kineplan.traffic.model.vehicles import Fleet, VehicleType
from kineplan.traffic.routing.trips import trips_by_mode

SIZE = 9
"""The crossings along each side."""
PEOPLE = 2000
SAMPLE = 0.05
STREET_CAPACITY = 900
BUS_STREETS = (1, 4, 7)
"""Those that have a line, counted from the west and from the south."""
DEPARTURES = np.arange(5 * HOUR, 23 * HOUR, 600)
SECONDS_BETWEEN_STOPS = 60.0
BUS = VehicleType("bus", car_units=3 * SAMPLE, places=20)
WITHOUT_CAR = 4
"""One person in so many has none."""

MODES = {
    "car": ModeScoring(per_hour=0.0, money_per_metre=-0.0002, constant=-1.0),
    "pt": ModeScoring(per_hour=0.0),
    "walk": ModeScoring(per_hour=0.0),
}
REPLANNING = Replanning(
    strategies=(
        Strategy("ChangeExpBeta", 0.7),
        Strategy("ReRoute", 0.1),
        Strategy("TimeAllocationMutator", 0.1),
        Strategy("SubtourModeChoice", 0.1),
    ),
    innovation=0.8,
    last_iteration=300,
    subtours=SubtourChoice(modes=tuple(MODES), chain_based=("car",), considers_car=True),
)


def bustown() -> Scenario:
    """A `grid` with six bus lines among the cars. Whoever has a car drives, and the others take the bus."""
    town = grid(SIZE, PEOPLE, capacity=STREET_CAPACITY)
    people = town.population
    has_car = np.arange(PEOPLE) % WITHOUT_CAR > 0
    ownership = objects(Attributes([("carAvail", STRING, each)]) for each in ("never", "always"))
    details = replace(people.person_details, attributes=ownership[has_car.astype(int)])
    town = replace(
        town,
        name="bustown",
        population=replace(people, person_details=details),
        scoring=(replace(town.scoring[0], modes=MODES),),
        settings=Settings(
            flow_factor=SAMPLE, storage_factor=3 * SAMPLE, end_time=30 * HOUR, transit_modes=("pt",)
        ),
        timetable=_timetable(town.network),
        replanning=REPLANNING,
    )
    origins = np.flatnonzero(people.has_trip & ~has_car[people.person])
    # The buses run alike all day, so the morning's connections serve for every trip.
    departures = people.of_first_activity(town.plans.end_time)[people.person[origins]]
    legs = town.plans.legs.with_trips(origins, trips_by_mode(town, origins, "pt", departures, threads=1))
    return replace(town, plans=replace(town.plans, legs=legs))


def _timetable(network: Network) -> Timetable:
    """Each line runs both ways along one street, and stops at the end of every link."""
    link_between = {
        ends: link for link, ends in enumerate(zip(network.from_node, network.to_node, strict=True))
    }
    crossings = np.arange(SIZE * SIZE).reshape(SIZE, SIZE)
    streets = [*crossings[list(BUS_STREETS)], *crossings.T[list(BUS_STREETS)]]
    routes = list(product(range(len(streets)), ("out", "back")))
    rows = [streets[line] if way == "out" else streets[line][::-1] for line, way in routes]
    links = np.array([link_between[ends] for row in rows for ends in pairwise(row)])
    halts_first = np.arange(len(routes) + 1) * (SIZE - 1)
    offset = np.tile(np.arange(SIZE - 1) * SECONDS_BETWEEN_STOPS, len(routes))
    always = np.ones(len(links), np.bool_)
    buses = objects(f"bus_{number + 1}" for number in range(len(routes) * len(DEPARTURES)))
    return Timetable(
        stop_ids=network.link_ids[links],
        stop_link=links,
        stop_x=network.node_x[network.to_node[links]],
        stop_y=network.node_y[network.to_node[links]],
        stop_blocks_lane=~always,
        line_ids=objects(str(line + 1) for line, _ in routes),
        route_ids=objects(way for _, way in routes),
        route_mode=objects("bus", len(routes)),
        links_first=halts_first,
        halts_first=halts_first,
        departures_first=np.arange(len(routes) + 1) * len(DEPARTURES),
        links=links,
        halt_stop=np.arange(len(links), dtype=np.int32),
        arrival_offset=offset,
        departure_offset=offset,
        awaits_departure=always,
        allows_boarding=always,
        allows_alighting=always,
        departure_ids=buses,
        departure_time=np.tile(DEPARTURES, len(routes)),
        departure_vehicle=buses,
        transfer_from=np.empty(0, np.int32),
        transfer_to=np.empty(0, np.int32),
        transfer_seconds=np.empty(0),
        fleet=Fleet((BUS,), dict.fromkeys(buses, 0)),
    )

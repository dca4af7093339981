"""The state with which a day begins: everyone at her first activity, and the roads empty."""

import numpy as np

from kineplan.compiled import switch
from kineplan.traffic.base import heap
from kineplan.traffic.base.arrays import Floats, Indices, Offsets, Records
from kineplan.traffic.base.frozen import frozen, once_each
from kineplan.traffic.model.drive_times import drive_times, top_speeds
from kineplan.traffic.model.links import HOLE_SPEED, link_parameters
from kineplan.traffic.model.passages import NOT_LEFT, Passages
from kineplan.traffic.model.plans import Legs, Plans
from kineplan.traffic.model.population import Population
from kineplan.traffic.model.runs import NO_RUN, TransitRecord
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.times import Times, deadlines, stage_deadlines
from kineplan.traffic.model.vehicles import UNLISTED_BUS, vehicle_table
from kineplan.traffic.model.windows import NEVER
from kineplan.traffic.simulation.blocks import transit_runs
from kineplan.traffic.simulation.state import (
    AGENT,
    CLOCK,
    DRIVER,
    HOLE,
    LINK,
    NONE,
    RIDERS,
    RUN_STARTS,
    WAVE,
    WHEEL_SECONDS,
    State,
    Transit,
)

CACHE_LINE = 64
"""Bytes."""


def morning(scenario: Scenario, plans: Plans, noise: Floats | float, seed: int) -> State:
    """The persons' agenda is still to be filled."""
    people = scenario.population
    parameters = link_parameters(scenario)
    timetable = scenario.timetable
    vehicles = vehicle_table(
        [*scenario.vehicle_types, *(timetable.fleet.types if timetable else ()), UNLISTED_BUS]
    )
    transit = _transit(scenario, plans.legs, vehicles)
    links = _aligned_copy(_empty_links(scenario))
    rank, by_rank = _departure_order(people)
    agents = np.zeros(len(people) + len(transit.drivers), AGENT)
    agents["at"] = NONE
    agents["leg"] = np.append(plans.legs.first[people.first[:-1]], transit.record.table.block_first[:-1])
    times = Times.unknown(plans)
    return State(
        clock=_clock(scenario, vehicles, seed),
        links=links,
        agents=agents,
        vehicles=vehicles,
        activity=people.first[:-1].astype(np.int32),
        legs=plans.legs.arrays,
        ends=deadlines(scenario, plans, noise),
        stage_ends=stage_deadlines(scenario, plans),
        full_flow=parameters.flow,
        capacity_factors=parameters.capacity_factors,
        added_storage=parameters.added_storage,
        rank=rank,
        by_rank=by_rank,
        agenda=np.zeros(len(people) + 2, np.int64),
        wheel=np.full(WHEEL_SECONDS, NONE, np.int32),
        crossing=np.empty(len(links), np.int32),
        first_inlink=np.full(len(scenario.network.node_ids), NONE, np.int32),
        waves=_waves(scenario),
        holes=np.empty(0, HOLE),
        transit=transit,
        has_drivers=switch(len(transit.drivers) > 0),
        times=times,
        passages=blank_passages(scenario, plans.legs, times),
        stuck=np.full(len(people), np.nan),
    )


def with_more_holes(state: State) -> State:
    """`state` with as many spare holes again as it has holes, and at least two for each agent."""
    clock = state.clock[0]
    more = np.zeros(max(len(state.holes), 2 * len(state.agents)), HOLE)
    more["behind"] = len(state.holes) + 1 + np.arange(len(more))
    more["behind"][-1] = clock["spare_hole"]
    clock["spare_hole"] = len(state.holes)
    clock["spare_holes"] += len(more)
    return state._replace(holes=np.append(state.holes, more))


def blank_passages(scenario: Scenario, legs: Legs, times: Times) -> Passages:
    return _passages(
        scenario, legs.route_first, legs.route_links, times.leg_departure, top_speeds(scenario, legs)
    )


def _passages(
    scenario: Scenario, first: Offsets, links: Indices, departure: Floats, speed: Floats
) -> Passages:
    return Passages(
        route_first=first,
        route_links=links,
        leg_departure=departure,
        left=np.full(len(links), NOT_LEFT, np.int32),
        blocked=np.zeros(len(links), np.uint16),
        top_speed=frozen(speed),
        roads=drive_times(scenario),
    )


def _clock(scenario: Scenario, vehicles: Records, seed: int) -> Records:
    settings = scenario.settings
    changes = len(scenario.speed_changes.link) or len(scenario.lane_changes.link)
    clock = np.zeros(1, CLOCK)
    clock["now"] = max(0, settings.start_time)
    clock["seed"] = seed
    clock["spare_hole"] = NONE
    clock["stuck_seconds"] = settings.stuck_seconds
    clock["remove_stuck"] = settings.remove_stuck
    clock["departures_first"] = settings.departures_first
    clock["passing"] = settings.passing
    clock["plain"] = settings.dynamics == "queue" and not changes and np.isinf(vehicles["top_speed"]).all()
    return clock


def _transit(scenario: Scenario, legs: Legs, vehicles: Records) -> Transit:
    table = transit_runs(scenario)
    runs = table.runs
    first_vehicle = len(scenario.vehicle_types)
    top_speed = vehicles["top_speed"][first_vehicle + runs["vehicle_type"]]
    calls = np.sum(runs["stop_halt"] - runs["first_halt"])
    drivers = len(table.block_first) - 1
    stops = len(scenario.timetable.stop_ids) if scenario.timetable and scenario.settings.drives_transit else 0
    agenda = np.zeros(drivers + 2, np.int64)
    start = np.ceil(np.clip(runs["time"][table.block_first[:-1]], 0, NEVER)).astype(np.int64)
    heap.refill(agenda, 2 * start + RUN_STARTS, np.arange(drivers))
    record = TransitRecord(
        table=table,
        passages=_passages(
            scenario, table.route_first, table.route_links, np.full(len(runs), np.nan), top_speed
        ),
        call_arrival=np.full(calls, np.nan),
        call_departure=np.full(calls, np.nan),
        boarded=np.full(len(legs), np.nan),
        run=np.full(len(legs), NO_RUN, np.int32),
    )
    nobody = np.array([(NONE, NONE, 0)], RIDERS)
    return Transit(
        record, np.zeros(drivers, DRIVER), agenda, nobody.repeat(stops), nobody.repeat(drivers), first_vehicle
    )


@once_each
def _departure_order(people: Population) -> tuple[Indices, Indices]:
    """Each person's rank, and the persons by rank. MATSim ends activities in descending order of id."""
    by_rank = np.argsort(people.ids.astype(np.dtypes.StringDType()))[::-1]
    return np.argsort(by_rank).astype(np.int32), by_rank.astype(np.int32)


@once_each
def _empty_links(scenario: Scenario) -> Records:
    parameters = link_parameters(scenario)
    links = np.zeros(len(parameters.flow), LINK)
    for name in ("credit", "flow"):
        links[name] = parameters.flow
    for name in ("head", "timer", "credited"):
        links[name] = NONE
    links["space"] = parameters.storage
    links["drive"] = scenario.network.drive_seconds
    links["node"] = scenario.network.to_node
    links["flow_changes"] = NEVER
    links["flow_changes"][scenario.capacity_factors.link] = 0
    return links


def _aligned_copy(records: Records) -> Records:
    """A copy that begins on a line of the processor's cache, so that no link's record takes a third line."""
    memory = np.empty(records.nbytes + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    memory[start : start + records.nbytes] = records.view(np.uint8)
    return memory[start : start + records.nbytes].view(records.dtype)


def _waves(scenario: Scenario) -> Records:
    if scenario.settings.dynamics == "queue":
        return np.empty(0, WAVE)
    waves = np.zeros(len(scenario.network.length), WAVE)
    waves["inflow"] = link_parameters(scenario).inflow
    # A hole counts in the second after it has arrived, and nodes see that a second later.
    waves["hole_seconds"] = np.floor(np.round(scenario.network.length / HOLE_SPEED, 9)) + 2
    for name in ("first_hole", "credited"):
        waves[name] = NONE
    return waves

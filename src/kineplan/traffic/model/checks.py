"""The checks at every public function, for objects that were made or combined in Python.

Kernels trust their arrays: a link number past the network's end would crash the process, and a route over a
closed link would be driven. Frozen objects that have passed are not checked again.
"""

from dataclasses import fields
from typing import Any, NoReturn
from weakref import WeakKeyDictionary, ref

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Offsets
from kineplan.traffic.base.frozen import once_each
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.plans import NO_RIDE, NO_STAGE, Legs, Plans
from kineplan.traffic.model.routes import describe_fault, route_faults
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows

MOST_MAIN_MODES = 16

_fitting: WeakKeyDictionary[Legs, tuple[object, ...]] = WeakKeyDictionary()
"""Each table of legs that has passed, with what it was checked against."""


def checked_plans(scenario: Scenario, plans: Plans | None = None) -> Plans:
    """`plans`, or else the scenario's own. Raises an `InputError` unless its people can carry them out."""
    _check_scenario(scenario)
    plans = scenario.plans if plans is None else plans
    if not isinstance(plans, Plans):
        fix = "For a file, use traffic.load(scenario, plans=FILE)."
        raise InputError(f"plans must be Plans, such as a result's, not {type(plans).__name__}. {fix}")
    activities = len(scenario.population.kind)
    if not plans.end_time.shape == plans.duration.shape == (activities,):
        _refuse(scenario, f"they have {len(plans.end_time):,} activities, and it has {activities:,}")
    against = _checked_against(scenario)
    if _fitting.get(plans.legs) != against:
        _check_table(scenario, plans.legs)
        _check_trips(scenario, plans.legs)
        _fitting[plans.legs] = against
    return plans


def vouch_for(scenario: Scenario, legs: Legs) -> None:
    """Spare a table the checks: the caller has made it of trips that are known to fit."""
    _fitting[legs] = _checked_against(scenario)


def _checked_against(scenario: Scenario) -> tuple[object, ...]:
    return (
        ref(scenario.network),
        ref(scenario.population),
        scenario.timetable and ref(scenario.timetable),
        scenario.settings.main_modes,
        len(scenario.vehicle_types),
    )


def check_windows(windows: LinkWindows, network: Network, what: str, least: float = -np.inf) -> None:
    """Raise unless `windows` are on links of `network`, with times, and with values from `least` up."""
    if not all(isinstance(column, np.ndarray) and column.shape == (len(windows.link),) for column in windows):
        raise InputError(f"The {what} must be four arrays of one length.")
    if windows.link.dtype.kind not in "iu" or not _within(windows.link, len(network.link_ids)):
        raise InputError(f"The {what} are on links that the network lacks. Are they another scenario's?")
    timed = ~np.isnan(windows.start) & ~np.isnan(windows.end)
    if not (timed & np.isfinite(windows.value) & (windows.value >= least)).all():
        raise InputError(f"The {what} need a start, an end and a finite value of at least {least:g}.")


def _refuse(scenario: Scenario, cause: str) -> NoReturn:
    fix = "Use its own plans, plan it, or edit the scenario that has these plans."
    raise InputError(f"The plans do not fit the scenario {scenario.name!r}: {cause}. {fix}")


def _within(numbers: np.ndarray, count: int, least: int = 0) -> bool:
    return not len(numbers) or (numbers.min() >= least and numbers.max() < count)


def _are_offsets(first: Offsets, lists: int, items: int) -> bool:
    if first.shape != (lists + 1,):
        return False
    return bool(first[0] == 0 and first[-1] == items and (np.diff(first) >= 0).all())


def _have_rows(table: Any, rows: int, names: Any = None) -> bool:
    """Whether these arrays of a frozen object, or else all, are of one length."""
    return all(getattr(table, name).shape == (rows,) for name in names or [f.name for f in fields(table)])


@once_each
def _check_network(network: Network) -> None:
    nodes = len(network.node_ids)
    by_link = ("from_node", "to_node", "length", "freespeed", "capacity", "lanes", "modes")
    if not (
        _have_rows(network, len(network.link_ids), by_link)
        and _have_rows(network, nodes, ["node_x", "node_y"])
    ):
        raise InputError("The network's arrays must have one entry for each link, or for each node.")
    banned = np.array([link for ban in network.banned_turns for link in ban])
    joined = _within(network.from_node, nodes) and _within(network.to_node, nodes)
    if not (joined and _within(banned, len(network.link_ids))):
        raise InputError("The network's links or banned turns name nodes or links that it lacks.")
    usable = np.isfinite(network.length) & (network.length >= 0) & (network.freespeed > 0)
    usable &= (network.capacity >= 0) & (network.lanes >= 0) & (network.length < 2**28 * network.freespeed)
    if not usable.all():
        link = network.link_ids[usable.argmin()]
        raise InputError(
            f"Link {link!r} needs a speed above 0, and a length, capacity and lanes of 0 or more."
        )


@once_each
def _check_scenario(scenario: Scenario) -> None:
    _check_network(scenario.network)
    people = scenario.population
    activities = len(people.kind)
    whole = (
        _are_offsets(people.first, len(people), activities)
        and _have_rows(people, activities, ["link", "x", "y"])
        and _have_rows(people, len(people), ["group"])
        and _have_rows(people.person_details, len(people))
        and _have_rows(people.activity_details, activities)
        and _within(people.kind, len(people.kinds))
        and _within(people.group, min(len(people.groups), len(scenario.scoring)))
    )
    if not whole:
        raise InputError(
            f"In {scenario.name!r}, the population's arrays and the scoring do not fit together."
        )
    if not _within(people.link, len(scenario.network.link_ids)):
        raise InputError(f"In {scenario.name!r}, some activities are on links that the network lacks.")
    if not (scenario.settings.flow_factor > 0 and scenario.settings.storage_factor > 0):
        raise InputError(f"In {scenario.name!r}, the flow and storage factors must be above 0.")
    _check_vehicles(scenario)
    check_windows(scenario.capacity_factors, scenario.network, "capacity factors", least=0)
    check_windows(scenario.tolls, scenario.network, "tolls")


def _check_vehicles(scenario: Scenario) -> None:
    links = len(scenario.network.link_ids)
    timetable = scenario.timetable
    main_modes = scenario.settings.main_modes
    if main_modes[:1] != ("car",) or len(main_modes) > MOST_MAIN_MODES:
        raise InputError(f"In {scenario.name!r}, the main modes must be car and at most 15 others.")
    for each in (*scenario.vehicle_types, *(timetable.fleet.types if timetable else ())):
        if not (0 <= each.car_units < np.inf and each.top_speed > 0 and each.flow_efficiency > 0):
            raise InputError(f"The vehicle type {each.name!r} needs a size, a speed and a flow efficiency.")
    used = scenario.speed_changes.link, scenario.lane_changes.link, *([timetable.links] if timetable else [])
    if not all(_within(numbers, links) for numbers in used):
        raise InputError(
            f"In {scenario.name!r}, the timetable or the changes use links that the network lacks."
        )


def _check_table(scenario: Scenario, legs: Legs) -> None:
    """Check that every number in the table points at something."""
    packed = ("first", "route_first", "route_links", "modes", "stage_kinds")
    whole = (
        _have_rows(legs, len(legs), [field.name for field in fields(legs) if field.name not in packed])
        and _are_offsets(legs.first, len(scenario.population.kind), len(legs))
        and _are_offsets(legs.route_first, len(legs), len(legs.route_links))
        and _within(legs.mode, len(legs.modes))
        and _within(legs.stage["kind"], len(legs.stage_kinds), least=NO_STAGE)
        and legs.modes[:1] == ("car",)
    )
    if not whole:
        _refuse(scenario, "the arrays of their legs do not fit together")
    timetable = scenario.timetable
    routes = len(timetable.route_ids) if timetable else 0
    stops = len(timetable.stop_ids) if timetable else 0
    rides = legs.ride[legs.ridden]
    known = _within(rides["access_stop"], stops) and _within(rides["egress_stop"], stops)
    if not (known and _within(legs.ride["route"], routes, least=NO_RIDE)):
        _refuse(scenario, "they ride transit that its timetable lacks")
    if not _within(legs.vehicle_type, len(scenario.vehicle_types)):
        _refuse(scenario, "they drive types of vehicle that it lacks")
    links = len(scenario.network.link_ids)
    if not (_within(legs.start_link, links) and _within(legs.end_link, links)):
        _refuse(scenario, "they use links that its network lacks")


def _check_trips(scenario: Scenario, legs: Legs) -> None:
    """Check that each trip leads from its activity to the next, by legs that can be travelled."""
    people = scenario.population

    def refuse_first(wrong: np.ndarray, cause: str) -> None:
        if wrong.any():
            _refuse(
                scenario, f"person {people.ids[people.person[legs.origin[wrong.argmax()]]]!r} has {cause}"
            )

    if not np.array_equal(np.diff(legs.first) > 0, people.has_trip):
        _refuse(scenario, "their trips are those of other persons")
    is_last = np.diff(legs.origin, append=-1) != 0
    starts = np.where(np.roll(is_last, 1), people.link[legs.origin], np.roll(legs.end_link, 1))
    misses = (legs.start_link != starts) | (is_last & (legs.end_link != people.link[legs.origin + 1]))
    refuse_first(misses, "a trip between other links than those of her activities")
    refuse_first(is_last != (legs.stage["kind"] == NO_STAGE), "legs that no stage activity joins")
    drives = legs.by_modes(scenario.settings.main_modes)
    refuse_first(legs.driven != drives, "a leg of a main mode with no route, or a route for another mode")
    timed = np.isfinite(legs.seconds + legs.metres) & (legs.seconds >= 0)
    refuse_first(~timed, "a teleported leg with no time or distance")
    faults = route_faults(scenario.network, legs)
    if faults.kind.any():
        wrong = faults.kind > 0
        refuse_first(wrong, describe_fault(scenario.network, legs, faults, int(wrong.argmax())))

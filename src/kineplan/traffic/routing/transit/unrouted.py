"""Routing the trips by transit that come with no route, each for the time at which its plan reaches it."""

from dataclasses import replace

import numpy as np

from kineplan.traffic.base.arrays import Offsets
from kineplan.traffic.model.drive_times import free_leg_seconds
from kineplan.traffic.model.plans import Legs
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.times import intended_departures
from kineplan.traffic.routing.transit.trips import transit_trips


def unrouted_trips(legs: Legs, transit_modes: tuple[str, ...]) -> Offsets:
    """The activities from which a trip leaves that has a leg by transit with no route."""
    return np.unique(legs.origin[legs.by_modes(transit_modes) & legs.filled_in]).astype(np.int64)


def with_transit_routes(scenario: Scenario, origins: Offsets, *, threads: int | None = None) -> Legs:
    """The scenario's legs, with the trips from `origins` routed.

    One trip's arrival can decide when the next leaves. So everyone's first is routed, then everyone's second.
    """
    people = scenario.population
    legs = scenario.plans.legs
    seconds = legs.by_trip(legs.seconds + free_leg_seconds(scenario, legs))
    person = people.person[origins]
    turn = np.arange(len(origins)) - np.searchsorted(person, person)
    routed = None
    for number in range(turn.max(initial=-1) + 1):
        own = origins[turn == number]
        departure = intended_departures(scenario, seconds)
        trips = transit_trips(scenario, own, np.nan_to_num(departure[own], posinf=0), threads=threads)
        seconds[own] = trips.by_trip(trips.seconds)
        routed = routed.followed_by(trips) if routed else trips
    if routed is None:
        return legs
    return legs.with_trips(
        origins[np.argsort(turn, kind="stable")], replace(routed, filled_in=np.zeros(len(routed), np.bool_))
    )

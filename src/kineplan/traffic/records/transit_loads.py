"""How many riders each transit vehicle had on board, from stop to stop."""

from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Offsets
from kineplan.traffic.model.runs import NO_RUN
from kineplan.traffic.model.vehicles import UNLISTED_BUS
from kineplan.traffic.records.day_record import DayRecord


class TransitLoads(NamedTuple):
    """By call from which a vehicle drove off."""

    route: Offsets
    halt: Offsets
    """This and `route` are positions in the timetable."""
    time: Floats
    riders: Offsets
    places: Offsets


def transit_loads(day: DayRecord) -> TransitLoads:
    """The loads of a day whose scenario has a timetable."""
    timetable = day.scenario.timetable
    assert timetable is not None
    transit = day.transit
    runs = transit.table.runs
    calls = np.flatnonzero(~np.isnan(transit.call_departure))
    run = np.searchsorted(runs["first_call"], calls, side="right") - 1
    time = transit.call_departure[calls]

    # A rider may stay on for the next run, so riders are counted by vehicle. Complex numbers sort by their
    # real part first: here by vehicle, and then by time. One who never got off does so after the last call.
    vehicle = np.searchsorted(transit.table.block_first, np.arange(len(runs)), side="right")
    legs = np.flatnonzero(transit.run != NO_RUN)
    got_off = np.nan_to_num(day.leg_arrival[legs], nan=time.max(initial=0) + 1)
    on, off = (
        np.sort(vehicle[transit.run[legs]] + 1j * times).searchsorted(vehicle[run] + 1j * time, side="right")
        for times in (transit.boarded[legs], got_off)
    )
    places = np.array([each.places for each in (*timetable.fleet.types, UNLISTED_BUS)])
    halt = runs["first_halt"][run] + calls - runs["first_call"][run]
    return TransitLoads(runs["route"][run], halt, time, on - off, places[runs["vehicle_type"][run]])

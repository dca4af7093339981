"""Probe counts from a simulated day: a random share of the persons are probes, the same ones all day."""

import numpy as np

from kineplan.traffic.base.arrays import Flags
from kineplan.traffic.model.probes import Probes, check_share, minutes_between
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.tracking.ensemble import Ensemble


def choose_probes(persons: int, share: float, seed: int) -> Flags:
    """By person, whether her car is a probe.

    Args:
        persons: How many persons there are.
        share: Each person's probability of being chosen.
        seed: The same seed chooses the same persons.
    """
    return np.random.default_rng([seed, 1]).random(persons) < check_share(share)


def sample_probes(day: Day, share: float, *, seed: int = 0) -> Probes:
    """Make some persons probes, and count their cars on every link each minute.

    Args:
        day: A simulated day.
        share: Each person's probability of being a probe.
        seed: The same seed chooses the same persons.
    """
    probe_cars = Ensemble([day], choose_probes(len(day.score), share, seed))
    times = minutes_between(*probe_cars.span)
    rows = [np.empty((3, 0))]
    for time in times:
        counts = probe_cars.occupancy(time).vehicles
        occupied = np.flatnonzero(counts)
        rows.append(np.array([np.full(len(occupied), time), occupied, counts[occupied]]))
    time, link, count = np.concatenate(rows, axis=1)
    return Probes(
        times=times,
        time=time,
        link=link.astype(np.int32),
        count=count,
        complete=np.ones(len(day.scenario.network.link_ids), np.bool_),
        share=share,
    )

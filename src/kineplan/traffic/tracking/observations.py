"""What a tracker is told at one time: counts of probes, and the volumes of loop detectors."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.model.counts import MOST_VOLUME
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.probes import LATEST, MOST_PROBES

ByLink = Mapping[str, float] | ArrayLike
"""Numbers by link id, or one for each link."""


class Observation(NamedTuple):
    """The arrays are by link, with NaN where nothing was observed."""

    time: float
    probes: Floats
    """On the link at `time`."""
    volumes: Floats
    """The vehicles that left it for another link, in the `interval` up to `time`."""
    interval: Floats
    """In seconds."""


def checked_observation(
    network: Network,
    last: float,
    time: float,
    probes: ByLink | None,
    volumes: ByLink | None,
    interval: ArrayLike,
) -> Observation:
    """An observation from the arguments of `Tracker.observe`. `last` is the time of the one before."""
    if not (last < time <= LATEST and time >= 0):
        raise InputError(f"Observations go forward in time, from 0 to {LATEST} s; {time:g} cannot come next.")
    counts = _by_link(network, time, probes, "counts")
    passed = _by_link(network, time, volumes, "volumes")
    seconds = np.broadcast_to(np.array(interval, float), passed.shape)
    checks = [
        (counts, (counts < 0) | (counts > MOST_PROBES) | (counts > np.floor(counts)), "a count"),
        (passed, (passed < 0) | (passed > MOST_VOLUME), "a volume"),
        (seconds, (passed >= 0) & ~((seconds >= 1) & (seconds <= LATEST)), "an interval of a second or more"),
    ]
    for values, bad, wanted in checks:
        if bad.any():
            link = bad.argmax()
            raise InputError(
                f"At time {time:g}, link {network.link_ids[link]} has {values[link]:g}, not {wanted}."
            )
    return Observation(float(time), counts, passed, seconds)


def _by_link(network: Network, time: float, given: ByLink | None, what: str) -> Floats:
    if given is None or hasattr(given, "items"):
        values = np.full(len(network.link_ids), np.nan)
        for link, value in () if given is None else given.items():
            if str(link) not in network.link_index:
                raise InputError(f"At time {time:g}, link {link!r} is not in the network.")
            values[network.link_index[str(link)]] = value
        return values
    values = np.array(given, float)
    if values.shape != network.link_ids.shape:
        raise InputError(f"Give {what} by link id, or one for each of the {len(network.link_ids):,} links.")
    return values

"""The volumes to expect at loop detectors.

A detector sees fewer cars when its own link has lost capacity, and also when they are held up further back.
To tell the two apart, what it should see is lowered by what the detectors before it have missed.
"""

from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Flags, Floats, Offsets, owners
from kineplan.traffic.tracking.ensemble import Ensemble
from kineplan.traffic.tracking.observations import Observation

RECOVERY = 1200.0
"""The seconds for which cars that one detector has missed may still be missed at the next."""


class ExpectedVolumes(NamedTuple):
    """Of the detectors that have just reported."""

    links: Offsets
    mean: Floats
    """Over the ensemble's members."""
    variance: Floats
    coming: Floats
    """The share of those cars that the detectors before have seen."""
    disturbed: Floats
    """The share that come from a detector with a suspected incident."""


class Loops:
    """Follows the detectors of a network with so many `links`."""

    def __init__(self, links: int) -> None:
        self._known = np.zeros(links, np.bool_)
        self._shortfall = np.zeros(links)
        self._time = 0.0
        self.ensemble: Ensemble | None = None

    def expected(self, ensemble: Ensemble, observation: Observation, suspected: Flags) -> ExpectedVolumes:
        """What `ensemble` has for the volumes of an observation. Those must come in order of time.

        `suspected` says by link whether it may have had an incident.
        """
        links = np.flatnonzero(observation.volumes >= 0)
        if not len(links):
            return ExpectedVolumes(links, *np.empty((4, 0)))
        cars = ensemble.exits(links, observation.time - observation.interval[links], observation.time)
        volumes = np.zeros((len(ensemble), len(links)))
        np.add.at(
            volumes, (cars["member"], links.searchsorted(cars["link"])), ensemble.demand[cars["member"]]
        )
        mean = volumes.mean(axis=0)
        if ensemble is not self.ensemble or not self._known[links].all():
            self._known[links] = True
            self._pair_detectors(ensemble)
        self._shortfall *= np.exp((self._time - observation.time) / RECOVERY)
        self._time = observation.time
        missed = (mean - observation.volumes[links] - np.sqrt(mean)) / (mean - np.sqrt(mean)).clip(1)
        self._shortfall[links] = np.maximum(self._shortfall[links], missed)
        held_up, disturbed = (
            np.bincount(self._after, by_link[self._before], len(self._known))[links] / self._volume[links]
            for by_link in (self._shortfall, suspected)
        )
        return ExpectedVolumes(links, mean, volumes.var(axis=0), 1 - held_up, disturbed)

    def _pair_detectors(self, ensemble: Ensemble) -> None:
        """List each time that a route passes one detector after another."""
        self.ensemble = ensemble
        legs = ensemble.legs
        passages = np.flatnonzero(self._known[legs.route_links])
        links = legs.route_links[passages]
        same_leg = np.diff(owners(legs.route_first)[passages]) == 0
        self._before = links[:-1][same_leg]
        self._after = links[1:][same_leg]
        self._volume = np.bincount(links, minlength=len(self._known)).clip(1)

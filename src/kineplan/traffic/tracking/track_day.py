"""`track`: a tracker taken through a whole record of probe counts and detectors' volumes.

Everything is observed in order of time, an estimate is kept every few minutes, and the hour after the last is
forecast. An estimate uses no later observation, so it is what a live system would have shown.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.progress import progress_bar
from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.formats import read_counts, read_probes
from kineplan.traffic.formats.xmlfile import clock
from kineplan.traffic.loading import load
from kineplan.traffic.model.counts import Counts
from kineplan.traffic.model.probes import LATEST, MINUTE, Probes
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.simulation.simulator import Simulation
from kineplan.traffic.tracking.ensemble import Ensemble
from kineplan.traffic.tracking.track_result import TrackResult
from kineplan.traffic.tracking.tracker import Tracker

if TYPE_CHECKING:
    import pandas as pd

FEWEST_COUNTED = 200
"""Probes that a record must count in all, for their share to be estimated from it."""


def track(
    scenario: Scenario | StrPath,
    probes: "Probes | StrPath | pd.DataFrame | None" = None,
    *,
    volumes: "Counts | StrPath | pd.DataFrame | None" = None,
    probe_share: float | None = None,
    every: float = 5.0,
    until: float | None = None,
    jitter: float = 5.0,
    seed: int = 0,
    progress: bool = True,
) -> TrackResult:
    """Estimate a day from probe counts, loop detectors' volumes or both, and forecast the hour after.

    Args:
        scenario: A scenario, or what `load` takes. People are expected to keep to its plans, more or less.
        probes: The counts, or what `formats.read_probes` takes.
        volumes: The volumes, or what `formats.read_counts` takes. Each is known when its interval ends.
        probe_share: The share of vehicles that are probes. If neither it nor `probes` says, it is estimated.
        every: The minutes between the estimates that are kept. Each uses all the observations up to its time.
        until: The time, in seconds, at which to stop and forecast. By default, that of the last observation.
        jitter: How far off schedule people are, in minutes (s.d.), until the observations say otherwise.
        seed: The same seed gives the same result.
        progress: Whether to show a progress bar.
    """
    if not 1 <= every < np.inf:
        raise InputError(f"every must be a minute or more, not {every}.")
    if probes is None and volumes is None:
        raise InputError("There is nothing to track the day by. Give --probes, --volumes or both.")
    scenario = load(scenario)
    share = None
    if probes is not None:
        if not isinstance(probes, Probes):
            probes = read_probes(probes, scenario.network, share=probe_share, seed=seed)
        share = probes.share if probe_share is None else probe_share
        scenario = scenario.with_notes(*probes.notes).with_inputs(*probes.inputs)
        if share is None:
            share = _implied_share(
                probes, Ensemble([Simulation(scenario, jitter=jitter, seed=seed).finish()])
            )
            scenario = scenario.with_notes(
                f"The probe share was estimated from the counts, as {share:.3f}. --probe-share sets it."
            )
    detectors = _Detectors(scenario, volumes)
    observed = np.union1d(detectors.times, [] if probes is None else probes.times)
    step = every * MINUTE
    last = observed[-1] if until is None else until
    if not observed[0] <= last <= LATEST:
        raise InputError(f"until must be from the first count, at {clock(observed[0])}, to {clock(LATEST)}.")
    kept = np.union1d(step * np.arange(np.ceil(observed[0] / step), last / step), [last])
    times = np.union1d(kept, observed[observed < last])
    tables = []
    conditions = []
    with progress_bar("Tracking", len(times), show=progress) as advance:
        tracker = Tracker(detectors.scenario, 0.1 if share is None else share, jitter=jitter, seed=seed)
        for time, keep in zip(times.tolist(), np.isin(times, kept), strict=True):
            passed, interval = detectors.at(time)
            tracker.observe(
                time, None if probes is None else probes.at(time), volumes=passed, interval=interval
            )
            if keep:
                tables.append(tracker.estimate().table)
                conditions.append(TrackResult.conditions_row(tracker))
            advance(1)
        return TrackResult.of(tracker, tables, conditions, share, detectors.count, seed)


class _Detectors:
    """The volumes of `source` in the scenario's vehicles, by the time at which they become known."""

    def __init__(self, scenario: Scenario, source: "Counts | StrPath | pd.DataFrame | None") -> None:
        self.scenario = scenario
        self.times = np.empty(0)
        self.count = 0
        if source is None:
            return
        counts = source if isinstance(source, Counts) else read_counts(source, scenario.network)
        counts = counts.usable(scenario.network, scenario.settings)
        scale = counts.scale_under(scenario.settings)
        notes = counts.notes
        if counts.scale is None and scale != 1:
            notes += (f"A simulated car stands for {scale:.3g} counted ones. --count-scale sets that.",)
        self.scenario = scenario.with_notes(*notes).with_inputs(*counts.inputs)
        self._counts = replace(counts, volume=counts.volume / scale).only(
            np.argsort(counts.end, kind="stable")
        )
        self._links = self._counts.link_numbers(scenario.network)
        self.times = self._counts.end
        self.count = len(np.unique(self._links))

    def at(self, time: float) -> tuple[Floats | None, Floats | float]:
        """By link, the volume of all modes whose interval ends at `time`, and that interval."""
        rows = slice(self.times.searchsorted(time), self.times.searchsorted(time, "right"))
        if rows.start == rows.stop:
            return None, MINUTE
        links = self._links[rows]
        interval = np.full(len(self.scenario.network.link_ids), np.nan)
        interval[links] = time - self._counts.start[rows]
        volumes = np.bincount(links, self._counts.volume[rows], len(interval))
        return np.where(np.isnan(interval), np.nan, volumes), interval


def _implied_share(probes: Probes, planned: Ensemble) -> float:
    """The probes seen over the vehicles planned, on all links but those where a queue swells that ratio."""
    seen = np.zeros(len(probes.complete))
    expected = np.zeros(len(probes.complete))
    for time, counts in probes:
        seen += np.nan_to_num(counts)
        expected += planned.occupancy(time).vehicles * ~np.isnan(counts)
    if seen.sum() < FEWEST_COUNTED or not expected.any():
        raise InputError(
            "There are too few counts to tell what share of the vehicles are probes. Give --probe-share."
        )
    usual = seen <= 2 * seen.sum() / expected.sum() * expected + 30
    return float(np.clip(seen[usual].sum() / max(1, expected[usual].sum()), 1e-4, 1))

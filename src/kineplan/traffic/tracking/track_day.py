"""`track`: a tracker taken through a whole record of probe counts.

Every count is observed in order of time, an estimate is kept every few minutes, and the hour after the last
is forecast. An estimate uses no later count, so it is what a live system would have shown.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.progress import progress_bar
from kineplan.traffic.formats import read_probes
from kineplan.traffic.loading import load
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
    probes: "Probes | StrPath | pd.DataFrame",
    *,
    probe_share: float | None = None,
    every: float = 5.0,
    until: float | None = None,
    jitter: float = 5.0,
    seed: int = 0,
    progress: bool = True,
) -> TrackResult:
    """Estimate a day from probe counts, and forecast the hour after the last.

    Args:
        scenario: A scenario, or what `load` takes. People are expected to keep to its plans.
        probes: The counts, or what `formats.read_probes` takes.
        probe_share: The share of vehicles that are probes. If neither it nor `probes` says, it is estimated.
        every: The minutes between the estimates that are kept. Each uses all the counts up to its time.
        until: The time, in seconds, at which to stop and forecast. By default, that of the last count.
        jitter: How far off schedule people are, in minutes (s.d.).
        seed: The same seed gives the same result.
        progress: Whether to show a progress bar.
    """
    if not 1 <= every < np.inf:
        raise InputError(f"every must be a minute or more, not {every}.")
    scenario = load(scenario)
    if not isinstance(probes, Probes):
        probes = read_probes(probes, scenario.network, share=probe_share, seed=seed)
    notes = list(probes.notes)
    share = probes.share if probe_share is None else probe_share
    if share is None:
        planned_day = Simulation(scenario, jitter=jitter, seed=seed).finish()
        share = _implied_share(probes, Ensemble([planned_day]))
        notes.append(f"The probe share was estimated from the counts, as {share:.3f}. --probe-share sets it.")
    scenario = replace(scenario, notes=(*scenario.notes, *notes), inputs=(*scenario.inputs, *probes.inputs))
    tracker = Tracker(scenario, share, jitter=jitter, seed=seed)
    step = every * MINUTE
    first = probes.times[0]
    last = probes.times[-1] if until is None else until
    if not first <= last <= LATEST:
        raise InputError(
            f"until must be from the first count, at {first:g} s, to {LATEST} s, not {last:g} s."
        )
    kept = np.union1d(step * np.arange(np.ceil(first / step), last / step), [last])
    times = np.union1d(kept, probes.times[probes.times < last])
    tables = []
    with progress_bar("Tracking", len(times), show=progress) as advance:
        for time, keep in zip(times.tolist(), np.isin(times, kept), strict=True):
            tracker.observe(time, probes.at(time))
            if keep:
                tables.append(tracker.estimate().table)
            advance(1)
        return TrackResult.of(tracker, kept, tables, seed)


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

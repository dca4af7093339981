"""`track`: a tracker taken through a whole record of probe counts."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.progress import progress_bar
from kineplan.traffic.scenario import Scenario
from kineplan.traffic.simulation import Simulation
from kineplan.traffic.sources import load
from kineplan.traffic.tracking.probes import LATEST, MINUTE, Probes
from kineplan.traffic.tracking.result import TrackResult
from kineplan.traffic.tracking.tracker import Tracker
from kineplan.traffic.tracking.twins import Twins

if TYPE_CHECKING:
    import pandas as pd

FEWEST_SIGHTINGS = 200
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
        from kineplan.traffic.formats import read_probes

        probes = read_probes(probes, scenario.network, share=probe_share, seed=seed)
    notes, share = list(probes.notes), probes.share if probe_share is None else probe_share
    if share is None:
        share = _implied_share(probes, Twins([Simulation(scenario, jitter=jitter, seed=seed).finish()]))
        notes.append(f"The probe share was estimated from the counts, as {share:.3f}. --probe-share sets it.")
    scenario = replace(scenario, notes=(*scenario.notes, *notes), inputs=(*scenario.inputs, *probes.inputs))
    tracker, step = Tracker(scenario, share, jitter=jitter, seed=seed), every * MINUTE
    first, last = probes.times[0], probes.times[-1] if until is None else until
    if not first <= last <= LATEST:
        raise InputError(
            f"until must be from the first count, at {first:g} s, to {LATEST} s, not {last:g} s."
        )
    kept = np.union1d(step * np.arange(np.ceil(first / step), last / step), [last])
    times, tables = np.union1d(kept, probes.times[probes.times < last]), []
    with progress_bar("Tracking", len(times), show=progress) as advance:
        for time, keep in zip(times.tolist(), np.isin(times, kept), strict=True):
            tracker.observe(time, probes.at(time))
            if keep:
                tables.append(tracker.estimate().table)
            advance(1)
        return TrackResult.of(tracker, kept, tables, seed)


def _implied_share(probes: Probes, planned: Twins) -> float:
    """The probes seen over the vehicles planned, on all links but those where a queue swells that ratio."""
    seen, expected = np.zeros((2, len(probes.complete)))
    for time, counts in probes:
        seen += np.nan_to_num(counts)
        expected += planned.census(time).vehicles * ~np.isnan(counts)
    if seen.sum() < FEWEST_SIGHTINGS or not expected.any():
        raise InputError(
            "There are too few counts to tell what share of the vehicles are probes. Give --probe-share."
        )
    usual = seen <= 2 * seen.sum() / expected.sum() * expected + 30
    return float(np.clip(seen[usual].sum() / max(1, expected[usual].sum()), 1e-4, 1))

"""`calibrate`: a scenario fitted to mode shares, to traffic counts, or to both.

1. A search finds what people would do. The modes' constants are fitted in it, and in the last search.
2. With counts, the demand and then the capacity factors are fitted, if that is asked for.
3. In a last search, everyone's choice among her plans is reweighted by the counts.

Some stations take no part in any of this, so their error shows what the fit is worth on other links.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.parallel import thread_pool
from kineplan.progress import progress_bar
from kineplan.tables import files_among
from kineplan.traffic.base.arrays import Flags
from kineplan.traffic.calibration.calibration_result import CalibrationResult
from kineplan.traffic.calibration.capacity import FACTORS, best_factor, with_capacity
from kineplan.traffic.calibration.constants import Constants, checked_targets
from kineplan.traffic.calibration.corrections import LAST_DAYS
from kineplan.traffic.calibration.demand import with_fitted_demand
from kineplan.traffic.calibration.searches import Searches
from kineplan.traffic.coevolution.schedule import MOST_ITERATIONS, iterations_to_settle, searchable
from kineplan.traffic.formats.tabular.mode_shares import read_mode_shares
from kineplan.traffic.loading import load
from kineplan.traffic.model.counts import Counts
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.records.count_fit import CountFit, count_fit
from kineplan.traffic.simulation.day import Day

if TYPE_CHECKING:
    import pandas as pd

FEWEST_ITERATIONS = 10


def calibrate(
    scenario: Scenario | StrPath,
    *,
    mode_shares: "Mapping[str, float] | StrPath | pd.DataFrame | None" = None,
    counts: "Counts | StrPath | pd.DataFrame | None" = None,
    count_scale: float | None = None,
    demand: bool = False,
    capacity: bool = False,
    hold_out: float = 0.2,
    iterations: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = True,
) -> CalibrationResult:
    """Fit a scenario to the shares of its modes, to traffic counts, or to both.

    Args:
        scenario: A scenario, or what `load` takes.
        mode_shares: By main mode, its share of the trips; or a table with the columns mode and share.
        counts: Counts, or what `formats.read_counts` takes. The scenario's own are fitted in their place,
            unless only `mode_shares` are asked for.
        count_scale: How many counted vehicles a simulated one stands for, as in `load`.
        demand: Whether to fit the level of demand too, by origin and hour. Persons are copied or dropped.
        capacity: Whether to fit the capacity factors too.
        hold_out: The share of the counted links that are left out of the fit, to judge it by.
        iterations: Of the first search; by default the config's, and at least 200. Counts take as many again.
        seed: The same seed gives the same result.
        threads: How many to route on; by default all. It changes no result.
        progress: Whether to show a progress bar.
    """
    if not 0 <= hold_out < 1:
        raise InputError(f"hold_out must be a share from 0 to under 1 (0.2 for 20%), not {hold_out}.")
    scenario = searchable(load(scenario, counts=counts, count_scale=count_scale, threads=threads))
    iterations = iterations_to_settle(scenario) if iterations is None else iterations
    if not FEWEST_ITERATIONS <= iterations <= MOST_ITERATIONS:
        raise InputError(
            f"iterations must be from {FEWEST_ITERATIONS} to {MOST_ITERATIONS:,}, not {iterations}."
        )
    targets = {} if mode_shares is None else checked_targets(scenario, read_mode_shares(mode_shares))
    scenario = scenario.with_inputs(*files_among(mode_shares))
    constants = Constants(scenario, targets) if targets else None
    fitted = held_out = None
    if counts is not None or demand or capacity or not targets:
        scenario, fitted, held_out = _with_split_counts(scenario, hold_out, seed)
    short = iterations // 3
    total = iterations + (0 if fitted is None else iterations + LAST_DAYS + capacity * short * len(FACTORS))
    demand_changes = None
    with thread_pool(threads) as workers, progress_bar("Calibrating", total, show=progress) as advance:
        searches = Searches(seed, workers, advance)
        first = last = searches.run(scenario, iterations, constants)
        if fitted is not None and held_out is not None:
            _refuse_if_far_off(_fit_of(first.after))
            present = replace(first.scenario, plans=first.plans, notes=scenario.notes)
            if demand:
                present, demand_changes = with_fitted_demand(present, first.after, fitted, seed)
            if capacity:
                present = _with_best_capacity(present, searches, short, ~held_out)
            last = searches.run(present, iterations, constants, fitted)
    return CalibrationResult(scenario, first, last, targets, held_out, demand_changes)


def _with_split_counts(scenario: Scenario, hold_out: float, seed: int) -> tuple[Scenario, Counts, Flags]:
    """The scenario with the scale of its counts fixed; those to fit; and by row, whether it is held out."""
    if scenario.counts is None:
        raise InputError(f"{scenario.name} has no counts to fit. Give --counts, or only --mode-shares.")
    counts = scenario.counts.usable(scenario.network, scenario.settings)
    counts = replace(counts, scale=counts.scale_under(scenario.settings))
    links, station = np.unique(counts.link, return_inverse=True)
    held = min(round(hold_out * len(links)), len(links) - 1)
    held_out = np.random.default_rng([seed, 10]).permutation(len(links))[station] < held
    return replace(scenario, counts=counts), counts.only(~held_out), held_out


def _refuse_if_far_off(fit: CountFit) -> None:
    if not (fit.counts.volume.any() and fit.simulated.any()):
        raise InputError("There is nothing to fit: all counts are 0, or no simulated vehicle passes one.")
    if fit.scale_advice:
        raise InputError(f"The counts are too far off to fit. {fit.scale_advice}")


def _with_best_capacity(scenario: Scenario, searches: Searches, iterations: int, rows: Flags) -> Scenario:
    def error_with(factor: float) -> float:
        return _fit_of(searches.run(with_capacity(scenario, factor), iterations).after).only(rows).error

    return with_capacity(scenario, best_factor(error_with))


def _fit_of(day: Day) -> CountFit:
    fit = count_fit(day)
    assert fit
    return fit

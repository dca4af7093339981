"""What is kept of one run of a case, and estimates from several."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, finite_mean
from kineplan.traffic.model.parameters import ModeScoring
from kineplan.traffic.records.modes import main_legs, mode_shares, plain_modes
from kineplan.traffic.scoring.utility import DAY
from kineplan.traffic.simulation.day import Day

BY_LINK = ("vol_car", "delay_hours")


class Outcome(NamedTuple):
    """Means over the days that stand for a run."""

    figures: dict[str, float]
    mode_shares: dict[str, float]
    by_link: Floats
    """A row for each of `BY_LINK`."""
    score: Floats
    """By person, as is the next."""
    payments: Floats
    """Tolls and fares."""
    modes: tuple[str, ...]
    trip_mode: np.ndarray
    """The position in `modes` of each trip's main mode, on the last of the days."""
    settled: bool = True


class Estimate(NamedTuple):
    mean: Any
    margin: Any
    """NaN with a single seed."""


def estimate(by_seed: Any) -> Estimate:
    """The mean along the first axis, and half the width of Student's 95% confidence interval."""
    from scipy.special import stdtrit

    values = np.asarray(by_seed, float)
    seeds = len(by_seed)
    spread = values.std(axis=0, ddof=1) if seeds > 1 else values[0] * np.nan
    return Estimate(values.mean(axis=0), stdtrit(seeds - 1, 0.975) * spread / np.sqrt(seeds))


def outcome(day: Day) -> Outcome:
    links = day.links
    seconds = charged_trip_seconds(day)
    figures = {
        "mean_trip_min": finite_mean(seconds) / 60,
        "score_tolls_returned": day.score_tolls_returned,
        "trips": len(seconds),
        "trip_hours": seconds.sum() / 3600,
        "delay_hours": links["delay_hours"].sum(),
        "car_km": links["vol_car"] @ links["length"] / 1000,
    }
    legs = day.plans.legs
    return Outcome(
        figures=day.headline | figures,
        mode_shares=mode_shares(day),
        by_link=links[list(BY_LINK)].to_numpy(float).T,
        score=day.score,
        payments=day.tolls_paid + _fares(day),
        modes=tuple(plain_modes(legs.modes)),
        trip_mode=legs.mode[main_legs(legs)].astype(np.int16),
    )


def mean_outcome(outcomes: Sequence[Outcome]) -> Outcome:
    def by_name(rows: list[dict[str, float]]) -> dict[str, float]:
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: float(np.mean([row.get(name, 0.0) for row in rows])) for name in names}

    means = {
        name: np.mean([getattr(each, name) for each in outcomes], axis=0)
        for name in ("by_link", "score", "payments")
    }
    return outcomes[-1]._replace(
        figures=by_name([each.figures for each in outcomes]),
        mode_shares=by_name([each.mode_shares for each in outcomes]),
        **means,
    )


def charged_trip_seconds(day: Day) -> Floats:
    """The length of each trip, with one that did not finish counted so that it never looks the better.

    It lasts from its departure, or else its planned one, to the end of the day, and at least as long as the
    longest that did finish.
    """
    seconds = day.trip_seconds
    if not day.unfinished_trips:
        return seconds
    origin = day.scenario.population.trips[0]
    end = day.scenario.settings.end_time
    if end == np.inf:
        end = np.fmax.reduce(day.leg_arrival, initial=DAY)
    departure = np.where(np.isnan(day.departure), day.plans.end_time, day.departure)[origin]
    return np.where(np.isnan(seconds), np.fmax(end - departure, np.fmax.reduce(seconds, initial=0)), seconds)


def _fares(day: Day) -> Floats:
    """By person, the money that the scoring takes for her finished legs by transit."""
    scenario = day.scenario
    people = scenario.population
    legs = day.plans.legs
    fares = np.zeros(len(people))
    for mode in scenario.settings.transit_modes or ("pt",):
        rates = [each.of_mode(mode) or ModeScoring() for each in scenario.scoring]
        per_metre, daily = np.array([(each.money_per_metre, each.daily_money) for each in rates])[
            people.group
        ].T
        own = legs.by_modes([mode]) & ~np.isnan(day.leg_arrival)
        fares -= per_metre * np.bincount(day.leg_person[own], day.leg_metres[own], len(people))
        fares -= daily * (np.bincount(day.leg_person[own], minlength=len(people)) > 0)
    return fares

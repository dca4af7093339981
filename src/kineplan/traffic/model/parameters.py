"""What a config says: how days are scored, how the queue model runs, and how fast other modes go.

The defaults are MATSim's.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf, nan
from typing import Literal, NamedTuple

EndRule = Literal["tryEndTimeThenDuration", "minOfDurationAndEndTime", "endTimeOnly"]


class ActivityScoring(NamedTuple):
    """MATSim's `activityParams`."""

    typical_duration: float = nan
    opening: float = -inf
    closing: float = inf
    latest_start: float = inf
    earliest_end: float = -inf
    minimal_duration: float = -inf
    priority: float = 1.0
    uniform: bool = False
    """Whether `typicalDurationScoreComputation` is "uniform" and not "relative"."""
    scored: bool = True


class ModeScoring(NamedTuple):
    """MATSim's `modeParams`."""

    per_hour: float = -6.0
    per_metre: float = 0.0
    money_per_metre: float = 0.0
    constant: float = 0.0
    daily_constant: float = 0.0
    daily_money: float = 0.0


def standard_modes() -> dict[str, ModeScoring]:
    """The modes that MATSim scores without being told."""
    return dict.fromkeys(("car", "pt", "walk", "bike", "ride", "other"), ModeScoring())


@dataclass(frozen=True)
class Scoring:
    """One subpopulation's Charypar-Nagel parameters, in utils per hour. Stage activities need no entry."""

    activities: Mapping[str, ActivityScoring]
    modes: Mapping[str, ModeScoring] = field(default_factory=standard_modes)
    performing: float = 6.0
    late_arrival: float = -18.0
    early_departure: float = 0.0
    waiting: float = 0.0
    utility_of_money: float = 1.0
    old_below_zero: bool = False
    """MATSim's `usingOldScoringBelowZeroUtilityDuration`."""


@dataclass(frozen=True)
class Settings:
    """How the queue model runs."""

    flow_factor: float = 1.0
    storage_factor: float = 1.0
    stuck_seconds: float = 10.0
    remove_stuck: bool = False
    departures_first: bool = True
    """Whether departing cars go before those that drive along the link."""
    start_time: float = 0.0
    end_time: float = inf
    end_rule: EndRule = "tryEndTimeThenDuration"
    """Which of an activity's end time and duration counts."""
    transit_modes: tuple[str, ...] = ()
    """The modes that run to a timetable."""


class Teleport(NamedTuple):
    """A mode goes at `speed` along `detour` times the beeline, or takes `factor` times the free-flow time."""

    speed: float = nan
    factor: float = nan
    detour: float = 1.3
    on_network: bool = False
    """Whether it is routed over the links that are open to it, as MATSim's `networkModes` are."""

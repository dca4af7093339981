"""What a config says: how days are scored, how the queue model runs, and how fast other modes go.

The defaults are MATSim's.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf, nan
from typing import Literal, NamedTuple

EndRule = Literal["tryEndTimeThenDuration", "minOfDurationAndEndTime", "endTimeOnly"]
Dynamics = Literal["queue", "withHoles", "kinematicWaves"]
InflowRule = Literal["INFLOW_FROM_FDIAG", "NR_OF_LANES_FROM_FDIAG", "MAX_CAP_FOR_ONE_LANE"]
AccessType = Literal[
    "none", "accessEgressModeToLink", "walkConstantTimeToLink", "accessEgressModeToLinkPlusTimeConstant"
]
"""MATSim's `accessEgressType`. The last two take seconds from the link's attributes."""
VehicleSource = Literal["defaultVehicle", "modeVehicleTypesFromVehiclesData", "fromVehiclesData"]
WALKS = ("transit_walk", "access_walk", "egress_walk", "non_network_walk")
"""Modes that count as "walk" unless they have parameters of their own."""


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
    waiting_for_transit: float | None = None
    """By default, the rate of travelling by "pt"."""
    line_switch: float = -1.0
    """Utils for each change of vehicle within a trip."""
    income_exponent: float = 0.0
    """A person's utility of money is scaled by the subpopulation's mean income over hers, to this power."""
    mode_tastes: bool = False
    """Whether each person's attribute `modeTasteVariations` adds to the rates of modes."""
    old_below_zero: bool = False
    """MATSim's `usingOldScoringBelowZeroUtilityDuration`."""

    def of_mode(self, mode: str) -> ModeScoring | None:
        """A kind of walk that has no rates of its own has those of "walk"."""
        if mode in self.modes or mode not in ("walk", *WALKS):
            return self.modes.get(mode)
        return self.modes.get("walk", ModeScoring())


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
    main_modes: tuple[str, ...] = ("car",)
    """The modes that drive through the queues, with car first."""
    passing: bool = False
    """Whether a vehicle may pass slower ones on a link."""
    dynamics: Dynamics = "queue"
    inflow_rule: InflowRule = "INFLOW_FROM_FDIAG"
    """How kinematic waves limit the flow into a link."""
    transit_modes: tuple[str, ...] = ()
    """The modes that run to a timetable."""
    drives_transit: bool = True
    """Whether transit vehicles are simulated. If not, a ride takes the time that its route gives."""
    run_id: str = ""
    current_dialect: bool = False
    """Whether the files use the names and conventions of today's MATSim, and not those of 2019."""

    @property
    def main_transit_mode(self) -> str:
        """The mode of a trip by transit, whichever vehicles it rides."""
        return "pt" if "pt" in self.transit_modes or not self.transit_modes else self.transit_modes[0]


class Teleport(NamedTuple):
    """A mode goes at `speed` along `detour` times the beeline, or takes `factor` times the free-flow time."""

    speed: float = nan
    factor: float = nan
    detour: float = 1.3
    on_network: bool = False
    """Whether it is routed over the links that are open to it, as MATSim's `networkModes` are."""
    speed_attribute: str = ""
    """The attribute that gives a person a `speed` of her own."""


USUAL_TELEPORTS = {
    "walk": Teleport(speed=3 / 3.6),
    "bike": Teleport(speed=15 / 3.6),
    "undefined": Teleport(speed=50 / 3.6),
    "pt": Teleport(factor=2.0),
    "ride": Teleport(factor=1.0),
}


@dataclass(frozen=True)
class TripRules:
    """What a new trip needs, besides the scenario's roads, timetable and teleports."""

    teleports: Mapping[str, Teleport] = field(default_factory=USUAL_TELEPORTS.copy)
    """Those of the modes on offer that the given plans do not use."""
    access_type: AccessType = "none"
    vehicle_source: VehicleSource = "defaultVehicle"
    vehicles: Mapping[str, int] = field(default_factory=dict)
    """By id, each private vehicle's position in the scenario's `vehicle_types`."""

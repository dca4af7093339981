"""The settings of the queue model in a config, and the dialect of MATSim that the config speaks."""

import re
from math import inf, isfinite
from typing import Any, get_args

from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.config import Config
from kineplan.traffic.model.parameters import AccessType, Dynamics, EndRule, InflowRule, Settings

_NEWER_THAN_2019 = {
    "routing": ("accessEgressType", "insertingAccessEgressWalk", "networkRouteConsistencyCheck"),
    "plans": ("handlingOfPlansWithoutRoutingMode", "tripDurationHandling"),
    "transit": ("routingAlgorithmType",),
    "qsim": ("inflowCapacitySetting",),
}


def read_settings(config: Config) -> Settings:
    """Where a config runs Hermes in place of QSim, the values that both have are those of Hermes."""
    qsim = config["qsim"]
    mobsim = config[mobsim_module(config)]
    transit = config["transit"]
    is_current = config.has_current_names or any(
        name.lower() in config[module].values for module, names in _NEWER_THAN_2019.items() for name in names
    )
    inflow_rules = get_args(InflowRule)
    end_rule: Any = config["plans"].choice("activityDurationInterpretation", get_args(EndRule))
    dynamics: Any = qsim.choice("trafficDynamics", get_args(Dynamics))
    inflow_rule: Any = (
        qsim.choice("inflowCapacitySetting", inflow_rules) if is_current else "MAX_CAP_FOR_ONE_LANE"
    )
    stuck = mobsim.time("stuckTime") if ":" in mobsim.text("stuckTime") else mobsim.number("stuckTime", 10.0)
    return Settings(
        flow_factor=mobsim.number("flowCapacityFactor", 1.0, positive=True),
        storage_factor=mobsim.number("storageCapacityFactor", 1.0, positive=True),
        stuck_seconds=min(max(stuck, 0.0), xmlfile.MAX_SECONDS),
        remove_stuck=qsim.flag("removeStuckVehicles"),
        departures_first=qsim.flag("insertingWaitingVehiclesBeforeDrivingVehicles", True),
        start_time=qsim.time("startTime", 0.0),
        end_time=mobsim.time("endTime", inf) or inf,
        end_rule=end_rule,
        main_modes=("car", *sorted(mobsim.names("mainMode") - {"car"})),
        passing=qsim.choice("linkDynamics", ("FIFO", "PassingQ", "SeepageQ")) != "FIFO",
        dynamics=dynamics,
        inflow_rule=inflow_rule if dynamics == "kinematicWaves" else Settings.inflow_rule,
        transit_modes=tuple(sorted(transit.names("transitModes", "pt"))) if uses_transit(config) else (),
        drives_transit=transit.flag("usingTransitInMobsim", True),
        run_id=re.sub(r"[^\w.+=@ -]", "_", config["controller"].text("runId")).lstrip(".")[:100],
        current_dialect=is_current,
    )


def settings_parameters(settings: Settings, mobsim: str) -> dict[tuple[str, str], object]:
    """By module and name, the parameters that `read_settings` takes these values from.

    One that is None is left out, as older versions of MATSim may lack it. `mobsim` is the `mobsim_module`.
    """
    return {
        ("plans", "activityDurationInterpretation"): settings.end_rule,
        (mobsim, "flowCapacityFactor"): settings.flow_factor,
        (mobsim, "storageCapacityFactor"): settings.storage_factor,
        (mobsim, "stuckTime"): settings.stuck_seconds,
        ("qsim", "removeStuckVehicles"): settings.remove_stuck,
        ("qsim", "insertingWaitingVehiclesBeforeDrivingVehicles"): settings.departures_first,
        ("qsim", "startTime"): time_parameter(settings.start_time),
        (mobsim, "endTime"): time_parameter(settings.end_time),
        (mobsim, "mainMode"): ",".join(settings.main_modes) if settings.main_modes[1:] else None,
        ("qsim", "linkDynamics"): "PassingQ" if settings.passing else None,
        ("qsim", "trafficDynamics"): settings.dynamics if settings.dynamics != "queue" else None,
        ("transit", "transitModes"): ",".join(settings.transit_modes) or None,
        ("transit", "usingTransitInMobsim"): None if settings.drives_transit else False,
    }


def time_parameter(seconds: float) -> str | None:
    """A time as a config or a timetable has it; None if it is not set."""
    return xmlfile.clock(seconds) if isfinite(seconds) else None


def mobsim_module(config: Config) -> str:
    """The module that has the capacity factors."""
    return "hermes" if config["controller"].text("mobsim").lower() == "hermes" else "qsim"


def uses_transit(config: Config) -> bool:
    return config["transit"].flag("useTransit") or config["scenario"].flag("useTransit")


def access_type(config: Config) -> AccessType:
    """A config with today's module names has today's default, which is to walk."""
    routing = config["routing"]
    if routing.text("accessEgressType"):
        chosen: Any = routing.choice("accessEgressType", get_args(AccessType))
        return chosen
    walks = routing.flag("insertingAccessEgressWalk", config.has_current_names)
    return "accessEgressModeToLink" if walks else "none"

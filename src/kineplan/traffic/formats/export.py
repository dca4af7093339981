"""Writing a whole scenario as MATSim's files, under the module names that every version reads."""

from collections.abc import Iterator
from math import isfinite
from pathlib import Path

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath, output_folder
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.config import TOLLS_INSTRUCTION
from kineplan.traffic.formats.incidents import change_events_xml
from kineplan.traffic.formats.kept import kept_of
from kineplan.traffic.formats.network import network_xml
from kineplan.traffic.formats.plans import plans_xml
from kineplan.traffic.formats.scoring import ACTIVITY_TIMES, MODE_RATES, RATES, WALKS
from kineplan.traffic.formats.teleports import DEFAULTS, Teleport
from kineplan.traffic.formats.tolls import tolls_xml
from kineplan.traffic.formats.xmlfile import clock, escape
from kineplan.traffic.scenario import ActivityScoring, ModeScoring, Population, Scenario, Scoring

NETWORK, PLANS, FACILITIES = "network.xml.gz", "plans.xml.gz", "facilities.xml.gz"
TOLLS, CHANGES = "tolls.xml", "networkChangeEvents.xml"
_MARK = "<!-- Written by kineplan, which may replace the files of this folder while this line stands. -->\n"
_STRATEGIES = {"ChangeExpBeta": 0.8, "ReRoute": 0.1, "TimeAllocationMutator": 0.1}


def write_scenario(scenario: Scenario, folder: StrPath) -> None:
    """Write config.xml, the network and the plans, and any facilities, tolls and capacity changes.

    An earlier export in `folder` is replaced. Any other scenario's files are not.
    """
    files = {
        NETWORK: network_xml(scenario.network),
        PLANS: plans_xml(scenario, scenario.plans, vehicles=False),
    }
    if (kept_of(scenario.population).facility != "").any():
        files[FACILITIES] = _facilities_xml(scenario)
    if len(scenario.tolls.link):
        files[TOLLS] = tolls_xml(scenario.tolls, scenario.network)
    if len(scenario.capacity_factors.link):
        files[CHANGES] = change_events_xml(scenario.capacity_factors, scenario.network)
    files["config.xml"] = _config_xml(scenario, set(files))
    config, taken = Path(folder, "config.xml"), [name for name in files if Path(folder, name).exists()]
    if taken and not (config.is_file() and _MARK.encode() in config.read_bytes()):
        raise InputError(f"{Path(folder, taken[0])} is not from an export. Choose another folder (--out).")
    with output_folder(folder, inputs=scenario.inputs) as scratch:
        for name, text in files.items():
            xmlfile.write_text(scratch / name, text)


def _facilities_xml(scenario: Scenario) -> Iterator[str]:
    """The facilities that activities name, each where its first activity is."""
    population, ids = scenario.population, kept_of(scenario.population).facility
    yield xmlfile.DECLARATION + xmlfile.doctype("facilities", "facilities_v1") + "<facilities>\n"
    for name, i in sorted(dict(zip(ids[::-1], range(len(ids) - 1, -1, -1), strict=True)).items()):
        if name:
            point = f'x="{float(population.x[i])}" y="{float(population.y[i])}"'
            link = escape(scenario.network.link_ids[population.link[i]])
            yield f'<facility id="{escape(name)}" {point} linkId="{link}"/>\n'
    yield "</facilities>\n"


def _block(opening: str, params: dict[str, object], *inner: str) -> str:
    """A module or a parameter set, without the parameters that are None."""
    spelt = {
        name: str(v).lower() if isinstance(v, bool) else str(v) for name, v in params.items() if v is not None
    }
    lines = [f'<param name="{name}" value="{escape(value)}"/>' for name, value in spelt.items()]
    body = "".join(f"\t{line}\n" for line in (*lines, *"".join(inner).splitlines()))
    return f"<{opening}>\n{body}</{opening.split()[0]}>\n"


def _module(name: str, *inner: str, **params: object) -> str:
    return _block(f'module name="{name}"', params, *inner)


def _set(kind: str, *inner: str, **params: object) -> str:
    return _block(f'parameterset type="{kind}"', params, *inner)


def _time(seconds: float) -> str | None:
    return clock(seconds) if isfinite(seconds) else None


def _config_xml(scenario: Scenario, files: set[str]) -> Iterator[str]:
    population, settings = scenario.population, scenario.settings
    yield xmlfile.DECLARATION + xmlfile.doctype("config", "config_v2") + _MARK + "<config>\n"
    yield _module("global", coordinateSystem=scenario.network.crs or None)
    changes = {"timeVariantNetwork": True, "inputChangeEventsFile": CHANGES} if CHANGES in files else {}
    yield _module("network", inputNetworkFile=NETWORK, **changes)
    yield _module("plans", inputPlansFile=PLANS, activityDurationInterpretation=settings.end_rule)
    if FACILITIES in files:
        yield _module("facilities", inputFacilitiesFile=FACILITIES, facilitiesSource="fromFile")
    if TOLLS in files:
        yield f"<?{TOLLS_INSTRUCTION} {TOLLS}?>\n"
        yield "<!-- MATSim charges these tolls with its roadpricing extension and this module:\n"
        yield _module("roadpricing", tollLinksFile=TOLLS) + "-->\n"
    yield _module("controler", outputDirectory="./output", lastIteration=0)
    yield _module(
        "qsim",
        flowCapacityFactor=settings.flow_factor,
        storageCapacityFactor=settings.storage_factor,
        stuckTime=settings.stuck_seconds,
        removeStuckVehicles=settings.remove_stuck,
        insertingWaitingVehiclesBeforeDrivingVehicles=settings.departures_first,
        startTime=_time(settings.start_time),
        endTime=_time(settings.end_time),
    )
    groups = dict(zip(population.groups, scenario.scoring, strict=True))
    if any(groups):  # MATSim then asks for a set named "default".
        groups.setdefault("default", groups.pop("", scenario.scoring[0]))
    sets = (_scoring_set(scoring, group, population) for group, scoring in groups.items())
    old = scenario.scoring[0].old_below_zero
    yield _module("planCalcScore", *sets, usingOldScoringBelowZeroUtilityDuration=old)
    yield _module("planscalcroute", *_teleported_modes(population))
    strategies = (
        _set("strategysettings", strategyName=name, weight=weight, subpopulation=group or None)
        for group in population.groups
        for name, weight in _STRATEGIES.items()
    )
    yield _module("strategy", *strategies, fractionOfIterationsToDisableInnovation=0.8) + "</config>\n"


def _scoring_set(scoring: Scoring, group: str, population: Population) -> str:
    stages = {
        kind: ActivityScoring(scored=False) for kind in population.kinds if kind.endswith(" interaction")
    }
    activities = (
        _set(
            "activityParams",
            activityType=kind,
            **{name: _time(getattr(rule, field)) for field, name in ACTIVITY_TIMES.items()},
            priority=rule.priority,
            typicalDurationScoreComputation="uniform" if rule.uniform else "relative",
            scoringThisActivityAtAll=bool(rule.scored),
        )
        for kind, rule in {**stages, **scoring.activities}.items()
    )
    modes = (
        _set("modeParams", mode=mode, **{name: getattr(rule, field) for field, name in MODE_RATES.items()})
        for mode, rule in {**dict.fromkeys(("car", "pt", "walk"), ModeScoring()), **scoring.modes}.items()
    )
    rates = {name: getattr(scoring, field) for field, name in RATES.items()}
    return _set("scoringParameters", *activities, *modes, subpopulation=group or None, **rates)


def _teleported_modes(population: Population) -> Iterator[str]:
    """Speeds for MATSim's rerouting: its defaults, and for any other mode the mean speed of its legs."""
    rules = {}
    for number, mode in enumerate(population.modes[1:], 1):
        legs = population.mode == number
        if mode not in DEFAULTS and mode not in WALKS:
            speed = np.sum(population.leg_metres[legs]) / max(np.sum(population.leg_seconds[legs]), 1)
            rules[mode] = Teleport(speed=float(speed) or 1.0)
    for mode, rule in (DEFAULTS | {"non_network_walk": DEFAULTS["walk"]} | rules if rules else {}).items():
        pace = {"teleportedModeSpeed": rule.speed, "teleportedModeFreespeedFactor": rule.factor}
        given = {name: value for name, value in pace.items() if value > 0}
        yield _set("teleportedModeParameters", mode=mode, beelineDistanceFactor=rule.detour, **given)

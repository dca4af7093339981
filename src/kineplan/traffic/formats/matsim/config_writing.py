"""Changing a config in place, so that all else in it stays: modules, parameters and comments."""

from collections.abc import Iterator, Mapping
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim import edit_record
from kineplan.traffic.formats.matsim.config import TOLLS_INSTRUCTION, module_key
from kineplan.traffic.formats.matsim.replanning import search_parameters
from kineplan.traffic.formats.matsim.scoring import ACTIVITY_TIMES, MODE_RATES, RATES, is_read
from kineplan.traffic.formats.matsim.settings import settings_parameters, time_parameter
from kineplan.traffic.formats.matsim.timetable import ROUTER_PARAMETERS
from kineplan.traffic.model.parameters import (
    USUAL_TELEPORTS,
    WALKS,
    ActivityScoring,
    Scoring,
    Teleport,
    standard_modes,
)
from kineplan.traffic.model.replanning import Annealing, Replanning
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.transit import RouterSettings
from kineplan.traffic.scoring.tastes import TASTE_RATES

_TOLLS_ADVICE = """ MATSim charges these tolls with its roadpricing extension and this module:
<module name="roadpricing">
\t<param name="tollLinksFile" value="{}"/>
</module>
"""


class ConfigDocument:
    """A config's XML. New modules get the names that every version of MATSim reads."""

    def __init__(self, path: Path | None) -> None:
        from lxml import etree

        self._etree = etree
        self._root = xmlfile.whole(path).getroot() if path else etree.Element("config")

    def params(self) -> Iterator[Any]:
        """Every <param>, at any depth."""
        return self._root.iter("param")

    def has(self, module: str, name: str) -> bool:
        return bool(self._params(module, name))

    def set(self, module: str, **values: object) -> None:
        """Set parameters of a module. None removes one."""
        for name, value in values.items():
            present = self._params(module, name)
            for param in present:
                if value is None:
                    param.getparent().remove(param)
                else:
                    param.set("value", _spelt(value))
            if not present and value is not None:
                self._add(self._module(module), {name: value})

    def set_tolls(self, file: str | None) -> None:
        """MATSim refuses a roadpricing module without that extension. So none is added: an instruction is."""
        for instruction in self._root.xpath(f"processing-instruction('{TOLLS_INSTRUCTION}')"):
            self._root.remove(instruction)
        for comment in self._root.xpath("comment()[contains(., 'MATSim charges these tolls')]"):
            self._root.remove(comment)
        if self._modules("roadpricing"):
            self.set("roadpricing", tollLinksFile=file)
        elif file:
            self._root.append(self._etree.ProcessingInstruction(TOLLS_INSTRUCTION, file))
            self._root.append(self._etree.Comment(_TOLLS_ADVICE.format(file)))

    def set_edits(self, edits: tuple[str, ...]) -> None:
        for instruction in self._root.xpath(f"processing-instruction('{edit_record.INSTRUCTION}')"):
            self._root.remove(instruction)
        if edits:
            text = edit_record.record_text(edits)
            self._root.append(self._etree.ProcessingInstruction(edit_record.INSTRUCTION, text))

    def rename_files(self, names: Mapping[str, str]) -> None:
        """Give each file that is named its new name."""
        for param in self.params():
            param.set("value", names.get(param.get("value", ""), param.get("value", "")))
        for instruction in self._root.xpath(f"processing-instruction('{TOLLS_INSTRUCTION}')"):
            self.set_tolls(names.get(instruction.text, instruction.text))

    def set_settings(self, scenario: Scenario, mobsim: str) -> None:
        """Set those that differ from what the config had. `mobsim` is its `mobsim_module`."""
        stated = settings_parameters(scenario.original.scenario.settings, mobsim) if scenario.original else {}
        for (module, name), value in settings_parameters(scenario.settings, mobsim).items():
            if value != stated.get((module, name)):
                self.set(module, **{name: value})

    def set_transit_router(self, router: RouterSettings) -> None:
        for field, name in ROUTER_PARAMETERS.items():
            value = getattr(router, field)
            self.set("transitRouter", **{name: value if isfinite(value) else "Infinity"})

    def set_scoring(self, scenario: Scenario) -> None:
        """Replace all that we read of the scoring."""
        for module in self._modules("planCalcScore"):
            for child in module.xpath("param | parameterset"):
                if child.tag == "parameterset" or is_read(child.get("name", "")):
                    module.remove(child)
        self.set("planCalcScore", usingOldScoringBelowZeroUtilityDuration=scenario.scoring[0].old_below_zero)
        groups = dict(zip(scenario.population.groups, scenario.scoring, strict=True))
        if any(groups):  # MATSim then asks for a set named "default".
            groups.setdefault("default", groups.pop("", scenario.scoring[0]))
        for group, scoring in groups.items():
            self._add_scoring(scoring, group, scenario.plans.legs.stage_kinds)

    def add_defaults(self, scenario: Scenario) -> None:
        """What MATSim needs to run a scenario that came with no config."""
        if scenario.network.crs:
            self.set("global", coordinateSystem=scenario.network.crs)
        self.set("controler", outputDirectory="./output", lastIteration=0)
        for mode, rule in _teleports(scenario).items():
            self._add_set(
                self._module("planscalcroute"),
                "teleportedModeParameters",
                mode=mode,
                beelineDistanceFactor=rule.detour,
                teleportedModeSpeed=rule.speed if rule.speed > 0 else None,
                teleportedModeFreespeedFactor=rule.factor if rule.factor > 0 else None,
            )

    def set_replanning(self, scenario: Scenario) -> None:
        """Replace the strategies, and set what else differs from the search that the config had."""
        new = scenario.replanning
        old = scenario.original.scenario.replanning if scenario.original else Replanning()
        had_strategies = False
        for module in self._modules("strategy"):
            for child in module.xpath("param | parameterset"):
                if child.tag == "parameterset" or child.get("name", "").lower().startswith("module"):
                    module.remove(child)
                    had_strategies = True
        for group in scenario.population.groups:
            for strategy in new.of_subpopulation(group):
                self._add_set(
                    self._module("strategy"),
                    "strategysettings",
                    strategyName=strategy.name,
                    weight=strategy.weight,
                    subpopulation=group or None,
                    disableAfterIteration=int(strategy.disable_after)
                    if isfinite(strategy.disable_after)
                    else None,
                )
        stated = search_parameters(old if had_strategies else Replanning())
        for (module, name), value in search_parameters(new).items():
            if value != stated[module, name] or (self.has(module, name) and not had_strategies):
                self.set(module, **{name: value})
        if new.annealing != old.annealing:
            self._set_annealing(new.annealing)

    def _set_annealing(self, variables: tuple[Annealing, ...]) -> None:
        for module in self._modules("ReplanningAnnealer"):
            for child in module.xpath("parameterset"):
                module.remove(child)
        self.set("ReplanningAnnealer", activateAnnealingModule=bool(variables))
        for each in variables:
            self._add_set(
                self._module("ReplanningAnnealer"),
                "AnnealingVariable",
                annealParameter=each.parameter,
                annealType=each.schedule,
                subpopulation=each.subpopulation or None,
                startValue=each.start if isfinite(each.start) else None,
                endValue=each.end,
                shapeFactor=each.shape,
                halfLife=each.half_life,
            )

    def text(self) -> str:
        self._etree.indent(self._root, "\t")
        comments = [*self._root.itersiblings(preceding=True)][::-1]
        parts = [self._etree.tostring(each, encoding="unicode") + "\n" for each in (*comments, self._root)]
        return xmlfile.DECLARATION + xmlfile.doctype("config", "config_v2") + "".join(parts)

    def _modules(self, name: str) -> list[Any]:
        return [
            each for each in self._root.iter("module") if module_key(each.get("name", "")) == module_key(name)
        ]

    def _module(self, name: str) -> Any:
        modules = self._modules(name)
        return modules[-1] if modules else self._etree.SubElement(self._root, "module", name=name)

    def _params(self, module: str, name: str) -> list[Any]:
        params = [param for each in self._modules(module) for param in each.findall("param")]
        return [param for param in params if param.get("name", "").strip().lower() == name.lower()]

    def _add(self, parent: Any, values: dict[str, object]) -> None:
        for name, value in values.items():
            if value is not None:
                self._etree.SubElement(parent, "param", name=name, value=_spelt(value))

    def _add_set(self, parent: Any, kind: str, **values: object) -> Any:
        added = self._etree.SubElement(parent, "parameterset", type=kind)
        self._add(added, values)
        return added

    def _add_scoring(self, scoring: Scoring, group: str, stage_kinds: tuple[str, ...]) -> None:
        rates = {name: getattr(scoring, field) for field, name in RATES.items()}
        parent = self._add_set(
            self._module("planCalcScore"), "scoringParameters", subpopulation=group or None, **rates
        )
        if scoring.income_exponent or scoring.mode_tastes:
            varied = ",".join(TASTE_RATES) if scoring.mode_tastes else None
            self._add_set(
                parent, "tasteVariations", incomeExponent=scoring.income_exponent, variationsOf=varied
            )
        stages = dict.fromkeys(stage_kinds, ActivityScoring(scored=False))
        for kind, activity in {**stages, **scoring.activities}.items():
            self._add_set(
                parent,
                "activityParams",
                activityType=kind,
                **{name: time_parameter(getattr(activity, field)) for field, name in ACTIVITY_TIMES.items()},
                priority=activity.priority,
                typicalDurationScoreComputation="uniform" if activity.uniform else "relative",
                scoringThisActivityAtAll=bool(activity.scored),
            )
        for mode, rule in {**standard_modes(), **scoring.modes}.items():
            rates = {name: getattr(rule, field) for field, name in MODE_RATES.items()}
            self._add_set(parent, "modeParams", mode=mode, **rates)


def _spelt(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    xmlfile.escape(text)  # It refuses what XML cannot hold.
    return text


def _teleports(scenario: Scenario) -> dict[str, Teleport]:
    """Speeds for MATSim's rerouting, if its defaults will not do.

    A mode with none gets the mean of its legs.
    """
    legs = scenario.plans.legs
    rules = {mode: rule for mode, rule in scenario.teleports.items() if mode not in WALKS}
    for mode in legs.modes[1:]:
        if mode not in rules and mode not in USUAL_TELEPORTS and mode not in WALKS:
            own = legs.by_modes([mode])
            rules[mode] = Teleport(
                speed=float(np.sum(legs.metres[own]) / max(np.sum(legs.seconds[own]), 1)) or 1.0
            )
    if all(rule == USUAL_TELEPORTS.get(mode) for mode, rule in rules.items()):
        return {}
    # Naming one mode clears the defaults.
    return USUAL_TELEPORTS | {"non_network_walk": USUAL_TELEPORTS["walk"]} | rules

"""MATSim's config file, with the module names of any version."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf, isfinite, isnan, nan
from pathlib import Path
from typing import Any, get_args, get_type_hints
from xml.etree.ElementTree import Element

from kineplan.errors import InputError
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.scenario import Settings

TOLLS_INSTRUCTION = "kineplan-tolls"
"""Names a toll file where MATSim does not look: without its road-pricing extension it refuses that module."""
_RENAMED = {"plancalcscore": "scoring", "controler": "controller", "planscalcroute": "routing"}


@dataclass
class Params:
    """A module or a parameter set. A value that is wrong is reported, and reads as the default."""

    path: Path
    problems: Problems
    place: str
    values: dict[str, Element] = field(default_factory=dict)
    sets: list[tuple[str, "Params"]] = field(default_factory=list)

    def add(self, element: Element) -> "Params":
        for child in element:
            if child.tag == "param":
                self.values[child.get("name", "").strip().lower()] = child
            elif child.tag == "parameterset":
                inner = Params(self.path, self.problems, xmlfile.place(self.path, child))
                self.sets.append((child.get("type", "").lower(), inner.add(child)))
        return self

    def each(self, kind: str) -> Iterator["Params"]:
        """The parameter sets of one type."""
        return (params for name, params in self.sets if name == kind.lower())

    def reject(self, name: str, cause: str) -> None:
        param = self.values[name.lower()]
        self.problems.fault(f"{xmlfile.place(self.path, param)}: {param.get('name')} {cause}")

    def text(self, name: str, default: str = "") -> str:
        param = self.values.get(name.lower())
        value = "" if param is None else param.get("value", "").strip()
        return default if value in xmlfile.UNSET else value

    def names(self, name: str, default: str = "") -> set[str]:
        """A list that is separated by commas."""
        return {each.strip() for each in self.text(name, default).split(",")} - {""}

    def choice(self, name: str, choices: tuple[str, ...]) -> str:
        """One of `choices`, of which the first is the default."""
        text = self.text(name, choices[0])
        for each in choices:
            if each.lower() == text.lower():
                return each
        self.reject(name, f"{text!r} is unknown. Use one of: {', '.join(choices)}.")
        return choices[0]

    def flag(self, name: str, default: bool = False) -> bool:
        return self.choice(name, ("true", "false") if default else ("false", "true")) == "true"

    def number(self, name: str, default: float = nan, *, positive: bool = False) -> float:
        if not (text := self.text(name)):
            return default
        value = xmlfile.number(text)
        if isfinite(value) and (value > 0 or not positive):
            return value
        self.reject(name, f"{text!r} must be a number{' above 0' * positive}, with a point for decimals.")
        return default

    def time(self, name: str, default: float = nan) -> float:
        try:
            value = xmlfile.seconds(self.text(name).removesuffix("Infinity").rstrip("-"))
        except ValueError as error:
            self.reject(name, str(error))
            return default
        return default if isnan(value) else value

    def file(self, name: str) -> Path | None:
        """The file that a parameter names, relative to the config. As in MATSim, ".gz" may be left out."""
        if not (text := self.text(name).replace("\\", "/")):
            return None
        path = self.path.parent / text
        return next((p for end in ("", ".gz", ".zst") if (p := Path(f"{path}{end}")).is_file()), path)

    def needed_file(self, name: str) -> Path:
        """The same, for a file that must be there."""
        path = self.file(name)
        if path is None:
            raise InputError(f'{self.place}: {name} is not set. Add <param name="{name}" value="FILE"/>.')
        if not path.is_file():
            where, text = xmlfile.place(self.path, self.values[name.lower()]), self.text(name)
            cause = f"{text} is not fetched. Download it" if "://" in text else f"{path} is missing. Find it"
            raise InputError(f"{where}: {name} {cause}, and give its path relative to the config.")
        return path


class Config:
    """The modules of a config file. One that appears twice is merged, and one that is absent is empty."""

    def __init__(self, path: Path, problems: Problems) -> None:
        self.path, self._problems = path, problems
        self._modules: dict[str, Params] = {}
        root, modules = xmlfile.stream(path, ["config"], ["module"])
        for module in modules:
            self[module.get("name", "")].add(module)
        if tolls := root.get(f"?{TOLLS_INSTRUCTION}"):
            self["roadpricing"].values.setdefault("tolllinksfile", Element("param", root.attrib, value=tolls))

    def __getitem__(self, name: str) -> Params:
        key = _RENAMED.get(name.lower(), name.lower())
        return self._modules.setdefault(key, Params(self.path, self._problems, f"{self.path}, module {name}"))

    def files(self) -> Iterator[Path]:
        """Every file that the config names and that exists, whether we read it or not."""
        for module in self._modules.values():
            named = (module.file(name) for name in module.values if name.endswith("file"))
            yield from (path for path in named if path and path.is_file())


def find_config(path: Path) -> Path:
    """`path` itself or, if it is a folder, the config in it."""
    if not path.is_dir():
        return path
    found = sorted(path.glob("config.xml")) or sorted(path.glob("*[cC]onfig*.xml"))
    if len(found) != 1:
        cause = f"holds {', '.join(file.name for file in found)}" if found else "holds no config.xml"
        raise InputError(f"{path} {cause}. Name the config file, or make one with `kineplan import`.")
    return found[0]


def read_settings(config: Config) -> Settings:
    qsim, rules = config["qsim"], get_args(get_type_hints(Settings)["end_rule"])
    rule: Any = config["plans"].choice("activityDurationInterpretation", rules)
    stuck = qsim.number("stuckTime", 10.0) if ":" not in qsim.text("stuckTime") else qsim.time("stuckTime")
    return Settings(
        flow_factor=qsim.number("flowCapacityFactor", 1.0, positive=True),
        storage_factor=qsim.number("storageCapacityFactor", 1.0, positive=True),
        stuck_seconds=min(max(stuck, 0.0), xmlfile.MAX_SECONDS),
        remove_stuck=qsim.flag("removeStuckVehicles"),
        departures_first=qsim.flag("insertingWaitingVehiclesBeforeDrivingVehicles", True),
        start_time=qsim.time("startTime", 0.0),
        end_time=qsim.time("endTime", inf) or inf,
        end_rule=rule,
    )

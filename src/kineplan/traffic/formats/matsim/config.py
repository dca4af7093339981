"""MATSim's config file, with the module names of any version."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import inf, isfinite, isnan, nan
from pathlib import Path
from xml.etree.ElementTree import Element

from kineplan.errors import InputError
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim import edit_record, finished_runs
from kineplan.traffic.formats.matsim.downloads import download, is_url, local_copy
from kineplan.traffic.formats.problems import Problems

TOLLS_INSTRUCTION = "kineplan-tolls"
"""Names a toll file where MATSim does not look: without its road-pricing extension it refuses that module."""
_RENAMED = {
    "plancalcscore": "scoring",
    "controler": "controller",
    "planscalcroute": "routing",
    "strategy": "replanning",
    "changelegmode": "changemode",
}
_CURRENT_NAMES = ("scoring", "controller", "routing", "replanning")


@dataclass
class Params:
    """A module or a parameter set. A value that is wrong is reported, and reads as the default."""

    path: Path
    problems: Problems
    place: str
    downloads: bool = False
    """Whether a needed file that is named by URL is fetched."""
    values: dict[str, Element] = field(default_factory=dict)
    follows: frozenset[str] = frozenset()
    """For a set, the values of its parent that stand before it."""
    sets: list[tuple[str, "Params"]] = field(default_factory=list)

    def add(self, element: Element) -> "Params":
        for child in element:
            if child.tag == "param":
                self.values[child.get("name", "").strip().lower()] = child
            elif child.tag == "parameterset":
                inner = Params(
                    self.path, self.problems, xmlfile.place(self.path, child), follows=frozenset(self.values)
                )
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
        wanted = "a number above 0" if positive else "a number"
        self.reject(name, f"{text!r} must be {wanted}, with a point for decimals.")
        return default

    def amount(self, name: str, default: float, *, finite: bool = False) -> float:
        """A number from 0 up, which may be "Infinity" unless it must be `finite`."""
        if self.text(name).lower() == "infinity" and not finite:
            return inf
        value = self.number(name, default)
        if value < 0 and value != default:
            self.reject(name, f"{self.text(name)!r} must be 0 or more.")
            return default
        return value

    def time(self, name: str, default: float = nan) -> float:
        try:
            value = xmlfile.seconds(self.text(name).removesuffix("Infinity").rstrip("-"))
        except ValueError as error:
            self.reject(name, str(error))
            return default
        return default if isnan(value) else value

    def file(self, name: str) -> Path | None:
        """The file that a parameter names, relative to the config. As in MATSim, ".gz" may be left out."""
        return _resolved(self.path, self.text(name)) if self.text(name) else None

    def files(self) -> Iterator[Path]:
        """Every file that is named here, or in a parameter set, and that exists."""
        yield from filter(None, (named_file(self.path, name, self.text(name)) for name in self.values))
        for _, params in self.sets:
            yield from params.files()

    def needed_file(self, name: str) -> Path:
        """The same, for a file that must be there."""
        path = self.file(name)
        if path is None:
            raise InputError(f'{self.place}: {name} is not set. Add <param name="{name}" value="FILE"/>.')
        text = self.text(name)
        if is_url(text) and self.downloads:
            download(text, self.path.parent)
        if path.is_file():
            return path
        where = f"{xmlfile.place(self.path, self.values[name.lower()])}: {name}"
        if is_url(text):
            raise InputError(
                f"{where} {text} is not fetched. Put {path.name} beside the config, or give --download."
            )
        raise InputError(f"{where} {path} is missing. Find it, and give its path relative to the config.")


class Config:
    """The modules of a config file. One that appears twice is merged, and one that is absent is empty."""

    def __init__(
        self, path: Path, problems: Problems, *, exists: bool = True, downloads: bool = False
    ) -> None:
        self.path = path
        self.has_current_names = False
        self._downloads = downloads
        self._problems = problems
        self._modules: dict[str, Params] = {}
        self.values_of_run: dict[tuple[str, str], str] = {}
        """Those that differ from the file's, because it is in the output folder of a run."""
        self.edit_record = ""
        if not exists:
            return
        root, modules = xmlfile.stream(path, ["config"], ["module"])
        for module in modules:
            self[module.get("name", "")].add(module)
            self.has_current_names |= module.get("name", "").lower() in _CURRENT_NAMES
        for (module_name, name), value in finished_runs.values_of_run(path).items():
            # A run also writes files that it had no input for. Only vehicles can then matter: code made them.
            if self[module_name].text(name) or name == "vehiclesFile":
                self[module_name].values[name.lower()] = Element("param", root.attrib, name=name, value=value)
                self.values_of_run[module_name, name] = value
        self.edit_record = root.get(f"?{edit_record.INSTRUCTION}", "")
        if tolls := root.get(f"?{TOLLS_INSTRUCTION}"):
            self["roadpricing"].values.setdefault("tolllinksfile", Element("param", root.attrib, value=tolls))

    @classmethod
    def empty(cls, name: str, problems: Problems) -> "Config":
        """For a scenario that has no config. Messages give its `name`."""
        return cls(Path(name), problems, exists=False)

    def __getitem__(self, name: str) -> Params:
        empty = Params(self.path, self._problems, f"{self.path}, module {name}", self._downloads)
        return self._modules.setdefault(module_key(name), empty)

    def files(self) -> Iterator[Path]:
        """Every file that the config names and that exists, whether we read it or not."""
        for module in self._modules.values():
            yield from module.files()


def module_key(name: str) -> str:
    """The same for a module's old name and its new one."""
    return _RENAMED.get(name.lower(), name.lower())


def named_file(config: Path, name: str, value: str) -> Path | None:
    """The existing file that a parameter names, if its name speaks of a file or its value has an ending."""
    value = value.strip()
    if value in xmlfile.UNSET or not ("file" in name.lower() or Path(value).suffix[1:2].isalpha()):
        return None
    path = _resolved(config, value)
    return path if os.path.isfile(path) else None  # noqa: PTH113 (A text may be too long for a path.)


def _resolved(config: Path, value: str) -> Path:
    if is_url(value):
        return local_copy(value, config.parent)
    path = config.parent / value.replace("\\", "/")
    candidates = (Path(f"{path}{ending}") for ending in ("", ".gz", ".zst"))
    return next(filter(os.path.isfile, candidates), path)


def stamps(files: Iterable[Path]) -> dict[Path, tuple[int, int]]:
    """The size and the time of change of those that exist."""
    return {file: (file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()}


def find_config(path: Path) -> Path:
    """`path` itself or, if it is a folder, the config in it."""
    if not path.is_dir():
        return path
    patterns = ("config.xml", finished_runs.CONFIG, f"*{finished_runs.CONFIG}", "*[cC]onfig*.xml")
    found = next(filter(None, (sorted(path.glob(pattern)) for pattern in patterns)), [])
    if len(found) != 1:
        cause = f"holds {', '.join(file.name for file in found)}" if found else "holds no config.xml"
        raise InputError(f"{path} {cause}. Name the config file, or make one with `kineplan import`.")
    return found[0]

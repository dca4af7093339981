"""Writing a whole scenario as MATSim's files.

A scenario that came from such files goes out as they are, with its changes: the config is the original one,
and every file that it names is copied. Only a part that differs from what was read is written anew.
"""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import fields
from pathlib import Path

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath, output_folder
from kineplan.tables import read_chunks
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.change_events import change_events_xml
from kineplan.traffic.formats.matsim.config import Config, named_file, stamps
from kineplan.traffic.formats.matsim.config_writing import ConfigDocument
from kineplan.traffic.formats.matsim.copies import person_copies, vehicle_copies, with_copies
from kineplan.traffic.formats.matsim.counts import counts_xml
from kineplan.traffic.formats.matsim.network_writing import network_xml
from kineplan.traffic.formats.matsim.plans_writing import plans_xml
from kineplan.traffic.formats.matsim.return_links import checked_modes, with_return_links
from kineplan.traffic.formats.matsim.settings import mobsim_module
from kineplan.traffic.formats.matsim.timetable_writing import (
    fleet_xml,
    new_vehicles,
    only_departures_differ,
    schedule_xml,
    with_departures,
)
from kineplan.traffic.formats.matsim.tolls import tolls_xml
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.xmlfile import escape
from kineplan.traffic.model.checks import checked_plans
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.scenario import Scenario

CONFIG = "config.xml"
NETWORK = "network.xml.gz"
PLANS = "plans.xml.gz"
FACILITIES = "facilities.xml.gz"
TOLLS = "tolls.xml"
CHANGES = "networkChangeEvents.xml"
_OWN_NAMES = (CONFIG, NETWORK, PLANS, FACILITIES, TOLLS, CHANGES)
"""These files always have these names. All others keep theirs."""
SCHEDULE = "transitSchedule.xml.gz"
TRANSIT_VEHICLES = "transitVehicles.xml.gz"
COUNTS = "counts.xml.gz"
_OWN_PARAMS = (
    "inputnetworkfile",
    "inputplansfile",
    "inputfacilitiesfile",
    "inputchangeeventsfile",
    "tolllinksfile",
)
"""The parameters that name them."""
_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")

Content = Path | Iterable[str]
"""A file to copy, or a text to write."""


def write_scenario(scenario: Scenario, folder: StrPath) -> None:
    """Write config.xml and all the files that it names.

    Args:
        scenario: Any scenario.
        folder: An earlier export in it is replaced, unless that has been changed since. No other file is.
    """
    checked_plans(scenario)
    files = _Export(scenario).files
    with output_folder(folder, inputs=scenario.inputs, kind="scenario") as scratch:
        for name, content in files.items():
            _write(name, content, scratch / name)


def add_run_inputs(scenario: Scenario, folder: Path) -> None:
    """To a folder with a run's network and plans, add its config and the other files that this names."""
    export = _Export(scenario)
    names = {name: f"output_{name.removeprefix('output_')}" for name in export.files}
    export.config.rename_files(names)
    if export.keeps_network and not export.given["network"].text("inputCRS"):
        del export.files[NETWORK]
    del export.files[PLANS]
    export.config.set("plans", inputCRS=None)
    for name, content in (export.files | {CONFIG: [export.config.text()]}).items():
        _write(name, content, folder / names[name])


def _write(name: str, content: Content, path: Path) -> None:
    if not isinstance(content, Path):
        xmlfile.write_text(path, content)
    elif name in _OWN_NAMES:  # Its compression may differ.
        xmlfile.write_bytes(path, read_chunks(content, xmlfile.MAX_BYTES))
    else:
        shutil.copyfile(content, path)


class _Export:
    """Works out the `files` of an export, and the config that names them."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.original = scenario.original
        self.as_read = self.original.scenario if self.original else None
        if self.original:
            self._refuse_if_changed(self.original.config)
        self._refuse_what_would_be_lost()
        self.given = (
            Config(self.original.config, Problems()) if self.original else Config.empty("", Problems())
        )
        self.config = ConfigDocument(self.original.config if self.original else None)
        for (module, name), value in self.given.values_of_run.items():
            self.config.set(module, **{name: value})
        self.files: dict[str, Content] = {}
        self._add_network()
        self._add_plans()
        self._add_facilities()
        self._add_change_events()
        self._add_tolls()
        self.config.set_settings(scenario, mobsim_module(self.given))
        if not (self.as_read and scenario.scoring == self.as_read.scoring):
            self.config.set_scoring(scenario)
        if self.original:
            self._add_other_files()
        else:
            self.config.add_defaults(scenario)
        self._add_timetable()
        self._add_counts()
        if not (self.as_read and scenario.replanning == self.as_read.replanning):
            self.config.set_replanning(scenario)
        self.config.set_edits(scenario.edits)
        for content in self.files.values():
            if isinstance(content, Path):
                self._refuse_if_changed(content)
        self.files[CONFIG] = [self.config.text()]

    def _refuse_what_would_be_lost(self) -> None:
        """These reach an export only in the files that they were read from."""
        scenario = self.scenario
        read = self.as_read or Scenario("", scenario.network, scenario.population, scenario.plans, ())
        is_kept = {
            "vehicle_types": scenario.vehicle_types == read.vehicle_types,
            "speed_changes": scenario.speed_changes.same_as(read.speed_changes),
            "lane_changes": scenario.lane_changes.same_as(read.lane_changes),
            "inflow_rule": scenario.settings.inflow_rule == read.settings.inflow_rule,
        }
        if lost := [name for name, kept in is_kept.items() if not kept]:
            raise InputError(
                f"The scenario's {' and '.join(lost)} were set in code, and cannot be exported. "
                "Set them in MATSim's files, and load those."
            )

    def _add_network(self) -> None:
        network = with_return_links(self.scenario.network, checked_modes(self.given))
        self.keeps_network = network is self.scenario.network
        """Whether it needs no links added."""
        if self.as_read and _same_network(network, self.as_read.network):
            self.files[NETWORK] = self.given["network"].needed_file("inputNetworkFile")
        else:
            self.files[NETWORK] = network_xml(network)
        self.config.set("network", inputNetworkFile=NETWORK)

    def _add_plans(self) -> None:
        plans = self.scenario.plans
        legs = plans.legs
        if self.original and _same_demand(self.scenario, self.original.scenario):
            self.files[PLANS] = self.original.plans_file
        else:
            self.files[PLANS] = plans_xml(self.scenario, plans, (legs.driven | legs.ridden) & ~legs.filled_in)
        self.config.set("plans", inputPlansFile=PLANS)

    def _add_facilities(self) -> None:
        if given := self._given_file("facilities", "inputFacilitiesFile"):
            self.files[FACILITIES] = given
            self.config.set("facilities", inputFacilitiesFile=FACILITIES)
        elif not self.original and (self.scenario.population.activity_details.facility != "").any():
            self.files[FACILITIES] = _facilities_xml(self.scenario)
            self.config.set("facilities", inputFacilitiesFile=FACILITIES, facilitiesSource="fromFile")

    def _add_change_events(self) -> None:
        """Events state capacities, and we keep factors.

        So they change with the capacity of their links too.
        """
        factors = self.scenario.capacity_factors
        network = self.scenario.network
        given = self._given_file("network", "inputChangeEventsFile")
        as_read = self.as_read
        if as_read and factors.same_as(as_read.capacity_factors):
            unchanged = np.array_equal(network.capacity[factors.link], as_read.network.capacity[factors.link])
        else:
            unchanged = not (as_read or len(factors.link))
        if not unchanged:
            in_force = given if self.given["network"].flag("timeVariantNetwork") else None
            self.files[CHANGES] = change_events_xml(factors, network, in_force)
            self.config.set("network", timeVariantNetwork=True, inputChangeEventsFile=CHANGES)
        elif given:
            self.files[CHANGES] = given
            self.config.set("network", inputChangeEventsFile=CHANGES)

    def _add_tolls(self) -> None:
        tolls = self.scenario.tolls
        given = self._given_file("roadpricing", "tollLinksFile")
        if given and self.as_read and tolls.same_as(self.as_read.tolls):
            self.files[TOLLS] = given
        elif given or len(tolls.link):
            self.files[TOLLS] = tolls_xml(tolls, self.scenario.network)
        if TOLLS in self.files:
            self.config.set_tolls(TOLLS)

    def _add_timetable(self) -> None:
        """Write it whole, unless the files that were read can hold it."""
        scenario = self.scenario
        if scenario.timetable is None:
            return
        if not self._keeps_transit_files():
            schedule = schedule_xml(scenario.timetable, scenario.network)
            self._replace_file("transit", "transitScheduleFile", SCHEDULE, schedule)
            self._replace_file(
                "transit", "vehiclesFile", TRANSIT_VEHICLES, fleet_xml(scenario.timetable.fleet)
            )
            self.config.set("transit", useTransit=True, inputScheduleCRS=None)
        if not (self.as_read and scenario.transit_router == self.as_read.transit_router):
            self.config.set_transit_router(scenario.transit_router)

    def _add_counts(self) -> None:
        """Those that the config named have been copied."""
        counts = self.scenario.counts
        if counts is None or (self.as_read and counts is self.as_read.counts):
            return
        settings = self.scenario.settings
        self._replace_file("counts", "inputCountsFile", COUNTS, counts_xml(counts, settings))
        self.config.set("counts", countsScaleFactor=counts.scale_under(settings), inputCRS=None)

    def _replace_file(self, module: str, parameter: str, usual_name: str, content: Content) -> None:
        """Have a parameter name a new file, and leave out the copy of any that it named."""
        if given := self._given_file(module, parameter):
            self.files = {name: each for name, each in self.files.items() if each != given}
        name = self._free_name(usual_name)
        self.files[name] = content
        self.config.set(module, **{parameter: name})

    def _add_other_files(self) -> None:
        """Copy every other file that the config names into the one folder."""
        assert self.original
        rewritten = self._files_with_copies() | self._transit_files()
        names: dict[Path, str] = {}
        for param in self.config.params():
            if param.get("value") in self.files and param.get("name", "").strip().lower() in _OWN_PARAMS:
                continue
            path = named_file(self.original.config, param.get("name", ""), param.get("value", ""))
            if path is None:
                continue
            if path not in names:
                names[path] = self._free_name(path.name)
                self.files[names[path]] = rewritten.get(path, path)
                parts = map(path.with_suffix, _SHAPEFILE_PARTS) if path.suffix == ".shp" else ()
                self.files |= {
                    Path(names[path]).with_suffix(part.suffix).name: part for part in parts if part.is_file()
                }
            param.set("value", names[path])

    def _files_with_copies(self) -> dict[Path, Content]:
        persons = person_copies(self.scenario)
        rewritten: dict[Path, Content] = {}
        if persons and self.as_read:
            if path := self._given_file("vehicles", "vehiclesFile"):
                rewritten[path] = with_copies(path, "vehicle", vehicle_copies(self.as_read, persons))
            if path := self._given_file("plans", "inputPersonAttributesFile"):
                rewritten[path] = with_copies(path, "object", persons)
        return rewritten

    def _keeps_transit_files(self) -> bool:
        timetable = self.scenario.timetable
        as_read = self.as_read.timetable if self.as_read else None
        return bool(timetable and as_read and only_departures_differ(as_read, timetable))

    def _transit_files(self) -> dict[Path, Content]:
        """Those that were read, with new departures and their vehicles."""
        timetable = self.scenario.timetable
        as_read = self.as_read.timetable if self.as_read else None
        rewritten: dict[Path, Content] = {}
        if timetable and as_read and timetable is not as_read and self._keeps_transit_files():
            if path := self._given_file("transit", "transitScheduleFile"):
                self._refuse_if_changed(path)
                rewritten[path] = with_departures(path, as_read, timetable)
            if path := self._given_file("transit", "vehiclesFile"):
                rewritten[path] = with_copies(path, "vehicle", new_vehicles(as_read, timetable))
        return rewritten

    def _free_name(self, name: str) -> str:
        taken = {each.lower() for each in (*self.files, *_OWN_NAMES)}
        candidates = (name, *(f"{number}_{name}" for number in range(2, len(taken) + 3)))
        return next(each for each in candidates if each.lower() not in taken)

    def _given_file(self, module: str, name: str) -> Path | None:
        path = self.given[module].file(name)
        return path if path and path.is_file() else None

    def _refuse_if_changed(self, file: Path) -> None:
        assert self.original
        path = file.resolve()
        if path in self.original.stamps and stamps([path]).get(path) != self.original.stamps[path]:
            raise InputError(
                f"{file} has changed or gone since the scenario was read from it. Read it again."
            )


def _same_network(network: Network, other: Network) -> bool:
    pairs = ((getattr(network, field.name), getattr(other, field.name)) for field in fields(Network))
    return all(np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b for a, b in pairs)


def _same_demand(scenario: Scenario, as_read: Scenario) -> bool:
    """Whether the plans file still says it all. What was filled in may differ: reading fills it in again."""
    plans = scenario.plans
    legs = plans.legs
    old = as_read.plans.legs
    same_table = all(
        getattr(legs, name) is getattr(old, name)
        for name in ("first", "mode", "vehicle", "end_link", "stage")
    )
    return bool(
        scenario.population is as_read.population
        # An activity that names no link might come to lie on a new one.
        and len(scenario.network.link_ids) == len(as_read.network.link_ids)
        and same_table
        and np.array_equal(plans.end_time, as_read.plans.end_time, equal_nan=True)
        and np.array_equal(plans.duration, as_read.plans.duration, equal_nan=True)
        and np.array_equal(legs.filled_in, old.filled_in)
        and legs.filled_in[legs.seconds != old.seconds].all()
        and (legs is old or legs.filled_in[legs.rerouted(old)].all())
    )


def _facilities_xml(scenario: Scenario) -> Iterator[str]:
    """The facilities that activities name, each where its first activity is."""
    people = scenario.population
    yield xmlfile.DECLARATION + xmlfile.doctype("facilities", "facilities_v1") + "<facilities>\n"
    for name, activity in zip(*np.unique(people.activity_details.facility, return_index=True), strict=True):
        if name:
            point = f'x="{float(people.x[activity])}" y="{float(people.y[activity])}"'
            link = escape(scenario.network.link_ids[people.link[activity]])
            yield f'<facility id="{escape(name)}" {point} linkId="{link}"/>\n'
    yield "</facilities>\n"

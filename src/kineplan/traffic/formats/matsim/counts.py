"""MATSim's counts, in versions 1 and 2.

Version 1 has a <count loc_id> for each link, with a <volume h val> for each hour, where h counts from 1.
Version 2 has a <location refId>, with <measurements> of several types and modes, each of <value t val>.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from math import isfinite, isnan, nan
from operator import itemgetter
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import objects
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.config import Params
from kineplan.traffic.formats.matsim.schemas import schema_attributes
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.xmlfile import escape
from kineplan.traffic.model.counts import ALL_MODES, MOST_VOLUME, Counts
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.parameters import Settings
from kineplan.traffic.model.probes import LATEST

HOUR = 3600.0
_ALL = "all"
"""Version 2 needs a mode. We write this for a count of several."""


def counts_of_file(path: Path, problems: Problems) -> Counts:
    """The volumes in a file. A negative one, by which files mark a gap, is left out."""
    rows: dict[tuple[str, str, float], tuple[str, float, float]] = {}
    gaps = 0
    seen: set[str] = set()
    repeated: list[str] = []
    _, stations = xmlfile.stream(path, ["counts", "multiModeCounts"], ["count", "location"])
    for station in stations:
        link = station.get("loc_id") or station.get("refId") or station.get("id")
        if not link:
            problems.fault(f"{xmlfile.place(path, station)}: <{station.tag}> names no link.", "link")
            continue
        if link in seen:
            repeated.append(link)
            continue
        seen.add(link)
        name = station.get("cs_id") or station.get("name", "")
        for value, mode, start, end in _values(station):
            place = xmlfile.place(path, value)
            volume = xmlfile.number(value.get("val"))
            if not 0 <= start < end <= LATEST:
                advice = "Give h from 1, or t and the interval in seconds."
                problems.fault(
                    f"{place}: the count has no time within {LATEST // 3600} hours. {advice}", "time"
                )
            elif volume < 0 or value.get("val") == "NaN":
                gaps += 1
            elif isnan(volume) or volume > MOST_VOLUME:
                problems.fault(f"{place}: val {value.get('val')!r} is no number of vehicles.", "volume")
            elif rows.setdefault((link, mode, start), (name, end, volume))[1:] != (end, volume):
                problems.fault(
                    f"{place}: link {link!r} has another count for that time. Remove one.", "twice"
                )
    problems.stop_if_any()
    if not rows:
        raise InputError(f"{path}: there is no volume in the file.")
    links, modes, starts = zip(*rows, strict=True)
    names, ends, volumes = zip(*rows.values(), strict=True)
    notes = []
    if gaps:
        notes.append(f"{path.name} has {gaps:,} volumes that are negative or NaN. They count as gaps.")
    if repeated:
        notes.append(
            f"{path.name} has a second station on {len(repeated):,} links, such as {repeated[0]!r}. "
            "Only the first of each is used."
        )
    numbers = np.array([starts, ends, volumes])
    return Counts(
        objects(links), objects(names), objects(modes), numbers[0], numbers[1], numbers[2], notes=tuple(notes)
    )


def _values(station: Element) -> Iterator[tuple[Element, str, float, float]]:
    """Each element of a station that has a volume, with its mode, start and end."""
    for volume in station.iter("volume"):
        hour = xmlfile.number(volume.get("h"))
        hour = hour if isfinite(hour) and hour == int(hour) else nan
        yield volume, ALL_MODES, (hour - 1) * HOUR, hour * HOUR
    for series in station.iter("measurements"):
        if series.get("type") == "volumes":
            mode = series.get("networkMode") or series.get("mode", "car")
            interval = xmlfile.number(series.get("interval", "3600"))
            for value in series.iter("value"):
                start = xmlfile.number(value.get("t"))
                yield value, ALL_MODES if mode == _ALL else mode, start, start + interval


def counts_of_config(module: Params, network: Network, settings: Settings) -> tuple[Counts | None, list[str]]:
    """The counts that a config's module names, and notes. No day needs them, so a fault is only a note."""
    if not module.text("inputCountsFile"):
        return None, []
    scale = module.number("countsScaleFactor", positive=True)
    try:
        counts = counts_of_file(module.needed_file("inputCountsFile"), Problems()).usable(network, settings)
    except InputError as error:
        return None, [f"No day is compared with the config's counts: {error}"]
    notes = list(counts.notes)
    if scale == 1 and settings.flow_factor < 0.5:
        notes.append(
            f"countsScaleFactor is 1, though flowCapacityFactor is {settings.flow_factor:g}. If the persons "
            "are a sample, correct it, or give --count-scale."
        )
    return replace(counts, scale=None if isnan(scale) else scale, notes=()), notes


def counts_xml(counts: Counts, settings: Settings) -> Iterator[str]:
    """The text of a file: in version 1, which every MATSim reads, if that can hold the counts."""
    is_hourly = (counts.end - counts.start == HOUR).all() and (counts.start % HOUR == 0).all()
    first_version = is_hourly and (counts.mode == ALL_MODES).all()
    schema = schema_attributes("counts_v1" if first_version else "counts_v2", in_namespace=not first_version)
    yield xmlfile.DECLARATION
    yield f'<counts {schema} name="counts" year="2000">\n'
    modes = np.where(counts.mode == ALL_MODES, _ALL if settings.main_modes[1:] else "car", counts.mode)
    columns = counts.link, modes, counts.end - counts.start, counts.start, counts.volume, counts.station
    table = sorted(zip(*(each.tolist() for each in columns), strict=True))
    for link, of_link in groupby(table, itemgetter(0)):
        rows = list(of_link)
        name = escape(rows[0][-1] or link)
        if first_version:
            yield f'<count loc_id="{escape(link)}" cs_id="{name}">\n'
            for *_, start, volume, _ in rows:
                yield f'\t<volume h="{start // HOUR + 1:.0f}" val="{volume}"/>\n'
            yield "</count>\n"
            continue
        yield f'<location refId="{escape(link)}" name="{name}">\n'
        for (mode, interval), series in groupby(rows, itemgetter(1, 2)):
            yield f'\t<measurements type="volumes" networkMode="{escape(mode)}" interval="{interval:.0f}">\n'
            for *_, start, volume, _ in series:
                yield f'\t\t<value t="{start:.0f}" val="{volume}"/>\n'
            yield "\t</measurements>\n"
        yield "</location>\n"
    yield "</counts>\n"

"""MATSim's counts, in versions 1 and 2.

Version 1 has a <count loc_id> for each link, with a <volume h val> for each hour, where h counts from 1.
Version 2 has a <location refId>, with <measurements> of several types and modes, each of <value t val>.
"""

from collections.abc import Iterator
from math import isfinite, isnan, nan
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import objects
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.model.counts import ALL_MODES, MOST_VOLUME, Counts
from kineplan.traffic.model.probes import LATEST

HOUR = 3600.0


def counts_of_file(path: Path, problems: Problems) -> Counts:
    """The volumes in a file. A negative one, by which files mark a gap, is left out."""
    rows: dict[tuple[str, str, float], tuple[str, float, float]] = {}
    gaps = 0
    _, stations = xmlfile.stream(path, ["counts", "multiModeCounts"], ["count", "location"])
    for station in stations:
        link = station.get("loc_id") or station.get("refId") or station.get("id")
        if not link:
            problems.fault(f"{xmlfile.place(path, station)}: <{station.tag}> names no link.", "link")
            continue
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
    notes = (
        (f"{path.name} has {gaps:,} volumes that are negative or NaN. They count as gaps.",) if gaps else ()
    )
    numbers = np.array([starts, ends, volumes])
    return Counts(
        objects(links), objects(names), objects(modes), numbers[0], numbers[1], numbers[2], notes=notes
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
                yield value, mode, start, start + interval

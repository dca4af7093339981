"""Probe counts: from a table, or sampled from MATSim's events.

A table has a row for each time and link that was counted. Many feeds leave out the zeros, so a missing row
may mean "no probe" or "not observed". A table with no zero at all is taken to be such a feed.

From events, a random share of the persons become probes. Their stays on links are gathered, and a stay counts
at each whole minute that it covers.
"""

from array import array
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.progress import progress_bar
from kineplan.tables import files_among, has_suffix, read_table
from kineplan.traffic.base.arrays import Floats, ranges
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.windows import time_of
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.tabular.link_column import LINK, link_numbers
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.probes import LATEST, MINUTE, MOST_PROBES, Probes, check_share, minutes_between

if TYPE_CHECKING:
    import pandas as pd

Absent = Literal["auto", "zero", "unknown"]
"""What it means that a link has no row at one of a table's times."""
_COUNT = ("count", "probes")
"""The column of counts."""
_SHARE = ("share", "probe_share")
"""The optional column of the share of vehicles that are probes."""
_ENTERS = {"departure", "vehicle enters traffic", "wait2link", "entered link"}
"""The types of event that put a car on a link."""
_LEAVES = {"arrival", "vehicle leaves traffic", "vehicle aborts", "stuckAndAbort"}
"""The types of event that take it off the road."""


def read_probes(
    source: "StrPath | pd.DataFrame",
    network: Network,
    *,
    share: float | None = None,
    absent: Absent = "auto",
    seed: int = 0,
) -> Probes:
    """Read probe counts from a table, or sample them from MATSim's events.

    Args:
        source: A table with the columns time, link and count; or events, in a file whose name has ".xml".
        network: The network whose links were counted.
        share: The share of vehicles that are probes. For a table, it replaces the column `share`. For events,
            it is the share to sample, by default 0.1.
        absent: What it means that a link has no row at one of a table's times: "zero" or "unknown". "auto" is
            "zero" for the links of a table with no zero, or else "unknown".
        seed: For the sample from events.
    """
    share = share if share is None else check_share(share)
    if absent not in ("auto", "zero", "unknown"):
        raise InputError(f'absent must be "auto", "zero" or "unknown", not {absent!r}.')
    if has_suffix(source, ".xml"):
        return _sample_events(Path(str(source)), network, share or 0.1, seed)
    problems = Problems()
    table = read_table(source, ["time", LINK, _COUNT], report=problems.fault, label="probes")
    time = table.times("time")
    table.reject(
        time > LATEST, "time", f"is after the limit of {LATEST // 3600} hours. Count from the day's midnight."
    )
    link = link_numbers(table, network)
    count = table.numbers(_COUNT, missing=True, minimum=0, maximum=MOST_PROBES)
    table.reject(
        count > np.floor(count), _COUNT, "is not a whole number. Give the probes on the link at that time."
    )
    order = np.lexsort((np.isnan(count), link, time))
    repeats = np.zeros(len(table), np.bool_)
    clashes = np.zeros(len(table), np.bool_)
    repeats[order[1:]] = (np.diff(time[order]) == 0) & (np.diff(link[order]) == 0) & (link[order[1:]] >= 0)
    clashes[order[1:]] = abs(np.diff(count[order])) > 0
    table.reject(
        repeats & clashes, _COUNT, "differs from an earlier count of that link and time. Remove one."
    )
    if share is None and table.find(_SHARE):
        shares = table.numbers(_SHARE, missing=True, minimum=1e-6, maximum=1)
        share = next(iter(shares[~np.isnan(shares)].tolist()), None)
        table.reject(
            abs(shares - (share or 0)) > 0, _SHARE, "differs from the first. Give one share for all rows."
        )
    problems.stop_if_any()
    if np.isnan(count).all():
        raise InputError(f"{table.source}: there is no count under the header.")
    order = order[~repeats[order]]
    complete = np.zeros(len(network.link_ids), np.bool_)
    notes = []
    times = np.unique(time)
    if absent == "zero":
        complete[:] = True
    elif absent == "auto" and not (count == 0).any():
        complete[link] = True
        if len(order) < len(times) * complete.sum():
            notes.append(
                f"{table.source} lists no zero, so its links count as having no probe at those of its times "
                "at which they have no row. If those are gaps in the data, use --absent unknown."
            )
    return Probes(
        times=times,
        time=time[order],
        link=link[order],
        count=count[order],
        complete=complete,
        share=share,
        notes=tuple(notes),
        inputs=files_among(source),
    )


def _sample_events(path: Path, network: Network, share: float, seed: int) -> Probes:
    """Count a random share of the persons' cars on every link, each minute."""
    random = np.random.default_rng([seed, 1])
    with progress_bar("Reading events", None):
        stays, first, last = _stays(path, network, lambda: random.random() < share)
    if last > LATEST:
        raise InputError(f"{path}: the events go on past the limit of {LATEST // 3600} hours.")
    link = stays[:, 0].astype(np.int64)
    entered = (stays[:, 1] // MINUTE).astype(np.int64)
    left = (stays[:, 2] // MINUTE).astype(np.int64)
    # List each stay once for every whole minute that it covers, and count by minute and link.
    counted = np.maximum(0, left - entered)
    minute = ranges(entered + 1, counted)
    cells, count = np.unique(minute * len(network.link_ids) + np.repeat(link, counted), return_counts=True)
    minute, link = np.divmod(cells, len(network.link_ids))
    # Where the file stops, so do the counts: the day may still be under way.
    times = minutes_between(first, last)
    return Probes(
        times=times[times <= max(last, times[0])],
        time=MINUTE * minute.astype(float),
        link=link.astype(np.int32),
        count=count.astype(float),
        complete=np.ones(len(network.link_ids), np.bool_),
        share=share,
        inputs=(path.resolve(),),
    )


def _stays(path: Path, network: Network, is_probe: Callable[[], bool]) -> tuple[Floats, float, float]:
    """The link, entry and exit of each of the probes' stays; and when the cars' events begin and end."""
    probes: dict[str, bool] = {}  # By person.
    drivers: dict[str, str] = {}  # By vehicle.
    places: dict[str, tuple[int, float]] = {}  # By probe on the road: her link, and when she entered it.
    stays = array("d")
    first = np.inf
    time = 0.0
    for event in xmlfile.stream(path, ["events"], ["event"])[1]:
        kind = event.get("type")
        get = event.get
        if kind == "TransitDriverStarts":
            probes[get("driverId", "")] = False
        if kind not in _ENTERS and kind not in _LEAVES:
            continue
        if get("legMode", get("networkMode", "car")) != "car":
            continue
        vehicle = get("vehicle", "")
        person = get("person") or drivers.get(vehicle)
        if person is None or (person not in probes and kind != "departure"):  # No car, or no traveller's.
            continue
        if vehicle:
            drivers[vehicle] = person
        if person not in probes:
            probes[person] = is_probe()
        time = time_of(path, event, "time", time)
        first = min(first, time)
        link = network.link_index.get(get("link", ""))
        if link is None and kind in _ENTERS:
            cause = f"link {get('link')!r} is not in the network. Are these events of another scenario?"
            raise InputError(f"{xmlfile.place(path, event)}: {cause}")
        if person in places:
            stays.extend((*places.pop(person), time))
        if probes[person] and kind in _ENTERS and link is not None:
            places[person] = link, time
    if not probes:
        raise InputError(f"{path}: nobody departs by car in these events.")
    for place in places.values():
        stays.extend((*place, time))
    return np.array(stays).reshape(-1, 3), first, time

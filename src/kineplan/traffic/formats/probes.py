"""Probe counts: from a table, or sampled from MATSim's events."""

from array import array
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.progress import progress_bar
from kineplan.tables import read_table
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.network import spaceless
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.windows import time_of
from kineplan.traffic.scenario import Floats, Network
from kineplan.traffic.tracking.probes import LATEST, MINUTE, MOST_PROBES, Probes, check_share, minutes_between

if TYPE_CHECKING:
    import pandas as pd

Absent = Literal["auto", "zero", "unknown"]
_LINK, _COUNT, _SHARE = ("link", "link_id"), ("count", "probes"), ("share", "probe_share")
_ENTERS = {"departure", "vehicle enters traffic", "wait2link", "entered link"}
_LEAVES = {"arrival", "vehicle leaves traffic", "vehicle aborts", "stuckAndAbort"}


def read_probes(
    source: "StrPath | pd.DataFrame",
    network: Network,
    *,
    share: float | None = None,
    absent: Absent = "auto",
    seed: int = 0,
) -> Probes:
    """Read a table with the columns time, link and count, or sample probes from events (a name with ".xml").

    `share` is that of the vehicles that are probes: for a table, in place of its column `share`; for
    events, the share to sample with `seed`, by default 0.1. `absent` says what it means that a link has no
    row at one of a table's times. "auto" is "zero" for the links of a table with no zero, or else "unknown".
    """
    share = share if share is None else check_share(share)
    if absent not in ("auto", "zero", "unknown"):
        raise InputError(f'absent must be "auto", "zero" or "unknown", not {absent!r}.')
    if isinstance(source, str | Path) and ".xml" in map(str.lower, Path(source).suffixes):
        return _sample_events(Path(source), network, share or 0.1, seed)
    problems = Problems()
    table = read_table(source, ["time", _LINK, _COUNT], report=problems.fault, label="probes")
    time, ids = table.times("time"), spaceless(table.ids(_LINK, network.link_index))
    table.reject(
        time > LATEST, "time", f"is after the limit of {LATEST // 3600} hours. Count from the day's midnight."
    )
    link = np.array([network.link_index.get(each, -1) for each in ids], dtype=np.int32)
    table.reject((link < 0) & (ids != ""), _LINK, "is not in the network. Correct or remove it.")
    count = table.numbers(_COUNT, missing=True, minimum=0, maximum=MOST_PROBES)
    table.reject(
        count > np.floor(count), _COUNT, "is not a whole number. Give the probes on the link at that time."
    )
    order = np.lexsort((np.isnan(count), link, time))
    repeats, clashes = np.zeros((2, len(table)), np.bool_)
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
    order, complete, notes = order[~repeats[order]], np.zeros(len(network.link_ids), np.bool_), []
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
    inputs = (Path(source).resolve(),) if isinstance(source, str | Path) else ()
    return Probes(times, time[order], link[order], count[order], complete, share, tuple(notes), inputs)


def _sample_events(path: Path, network: Network, share: float, seed: int) -> Probes:
    """Count a random share of the persons' cars on every link, each minute."""
    random = np.random.default_rng([seed, 1])
    with progress_bar("Reading events", None):
        stays, first, last = _stays(path, network, lambda: random.random() < share)
    if last > LATEST:
        raise InputError(f"{path}: the events go on past the limit of {LATEST // 3600} hours.")
    link, entered, left = stays[:, 0].astype(np.int64), *(stays[:, 1:].T // MINUTE).astype(np.int64)
    counted = np.maximum(0, left - entered)
    minute = np.repeat(entered + 1 + counted - np.cumsum(counted), counted) + np.arange(counted.sum())
    cells, count = np.unique(minute * len(network.link_ids) + np.repeat(link, counted), return_counts=True)
    minute, link = np.divmod(cells, len(network.link_ids))
    rows = MINUTE * minute, link.astype(np.int32), count.astype(float)
    everywhere = np.ones(len(network.link_ids), np.bool_)
    # Where the file stops, so do the counts: the day may still be under way.
    times = minutes_between(first, last)
    return Probes(times[times <= max(last, times[0])], *rows, everywhere, share, inputs=(path.resolve(),))


def _stays(path: Path, network: Network, is_probe: Callable[[], bool]) -> tuple[Floats, float, float]:
    """The link, entry and exit of each of the probes' stays; and when the cars' events begin and end."""
    probes, drivers, places = dict[str, bool](), dict[str, str](), dict[str, tuple[int, float]]()
    stays, first, time = array("d"), np.inf, 0.0
    for event in xmlfile.stream(path, ["events"], ["event"])[1]:
        kind, get = event.get("type"), event.get
        if kind == "TransitDriverStarts":
            probes[get("driverId", "")] = False
        if (kind not in _ENTERS and kind not in _LEAVES) or get(
            "legMode", get("networkMode", "car")
        ) != "car":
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
        first, link = min(first, time), network.link_index.get(get("link", ""))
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


def with_clocks(table: "pd.DataFrame", *columns: str) -> "pd.DataFrame":
    """`table` with the seconds in these columns as HH:MM:SS. What is not finite is left empty."""
    for name in columns:
        seconds, which = np.unique(table[name], return_inverse=True)
        texts = [xmlfile.clock(each) if np.isfinite(each) else "" for each in seconds.tolist()]
        table = table.assign(**{name: np.array(texts, dtype=object)[which]})
    return table

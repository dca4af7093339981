"""Tolls for a zone: at its cordon, or for driving within its area."""

import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.tables import parse_period
from kineplan.traffic.formats.polygons import nodes_inside
from kineplan.traffic.formats.xmlfile import clock
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import AreaTolls, LinkWindows


def zone_tolls(
    scenario: Scenario,
    kind: Literal["cordon", "area"],
    zone: StrPath,
    charge: float | None,
    hours: str | Iterable[str],
) -> tuple[LinkWindows, str]:
    """The tolls, and a note on them.

    A cordon is plain tolls on the links that lead in, which every version of MATSim's road pricing reads. An
    area has all links with an end inside.
    """
    if charge is None or not 0 < charge < np.inf:
        raise InputError(f"The {kind} needs a charge above 0, in the scenario's money (--charge).")
    network = scenario.network
    inside = nodes_inside(zone, network)
    starts, ends = inside[network.from_node], inside[network.to_node]
    is_road = network.open_to_any(scenario.settings.main_modes)
    links = np.flatnonzero(is_road & (ends & ~starts if kind == "cordon" else ends | starts))
    if not len(links):
        raise InputError(f"{zone}: no road leads into it. Check the zone.")
    spans = _spans(hours)
    start, end = np.tile(spans or [(0.0, np.inf)], (len(links), 1)).T.copy()
    tolled = links.repeat(len(spans) or 1).astype(np.int32)
    tolls = (LinkWindows if kind == "cordon" else AreaTolls)(
        tolled, start, end, np.full(len(tolled), float(charge))
    )
    when = " and ".join(f"from {clock(a)[:-3]} to {clock(b)[:-3]}" for a, b in spans) or "all day"
    what = "for each entry to" if kind == "cordon" else "a day for driving in"
    return (
        tolls,
        f"A toll of {charge:g} {what} the zone of {Path(zone).name}, {when}, on {len(links):,} links.",
    )


def _spans(hours: str | Iterable[str]) -> list[tuple[float, float]]:
    """Those of texts such as "7:00-10:00" and "7-10,16-19", in order."""
    spans = []
    for text in re.split("[,;]", hours if isinstance(hours, str) else ",".join(hours)):
        start, end = parse_period(text, bare_hours=True)
        if start < end:
            spans.append((start, end))
        elif text.strip():
            raise InputError(f"The hours {text!r} are not of the form 07:00-10:00. Count hours past 24.")
    spans.sort()
    if any(before[1] > after[0] for before, after in pairwise(spans)):
        raise InputError("The hours overlap. Give each time once.")
    return spans

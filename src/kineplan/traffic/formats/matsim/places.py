"""Where activities are: by link, by facility or by coordinates, resolved as MATSim does."""

from math import nan
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.coordinates import declared_system, transformed
from kineplan.traffic.formats.matsim.steps import Points, Steps
from kineplan.traffic.formats.network_checks import NO_LINK, UNKNOWN_LINK, snap
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.model.network import Network


class _Facility(NamedTuple):
    x: float = nan
    y: float = nan
    link: str | None = None


def read_facilities(path: Path, crs: str, steps: Steps, network: Network, problems: Problems) -> Points:
    """Put the activities that name no link on their facility's.

    Return where each one's facility is, or NaN. The file is in the system `crs`, unless it declares another.
    """
    root, elements = xmlfile.stream(path, ["facilities"], ["facility"])
    facilities = {
        each.get("id"): _Facility(
            xmlfile.number(each.get("x")), xmlfile.number(each.get("y")), each.get("linkId")
        )
        for each in elements
    }
    for step in np.flatnonzero((steps.link == NO_LINK) & (steps.facility != "")).tolist():
        name = steps.facility[step]
        facility = facilities.get(name)
        if facility is None and np.isnan(steps.x[step]):
            steps.link[step] = UNKNOWN_LINK
            problems.fault(
                f"{steps.place(step)} names the facility {name!r}, which {path} lacks. Add it.", path
            )
        elif facility and facility.link:
            steps.link[step] = network.link_index.get(facility.link, UNKNOWN_LINK)
            if steps.link[step] == UNKNOWN_LINK:
                cause = f"facility {name!r} is on the unknown link {facility.link!r}. Correct it."
                problems.fault(f"{path}: {cause}", "facility link")
    unknown = _Facility()
    x = np.array([facilities.get(name, unknown).x for name in steps.facility])
    y = np.array([facilities.get(name, unknown).y for name in steps.facility])
    known = np.maximum(np.abs(x), np.abs(y)) < xmlfile.MAX_METRES
    x, y = np.where(known, [x, y], nan)
    return Points(*transformed(x, y, declared_system(root, crs), network.crs, path), known)


def locate(steps: Steps, network: Network, facilities: Points | None, problems: Problems) -> Points:
    """Give each activity a link and coordinates. Return the points between which MATSim teleports.

    Such a point is the facility's, or else the activity's own, or else the middle of its link. An activity
    with no coordinates of its own takes the facility's, or else those of the link's end.
    """
    x = steps.x.copy()
    y = steps.y.copy()
    if facilities:
        x = np.where(np.isnan(facilities.x), x, facilities.x)
        y = np.where(np.isnan(facilities.y), y, facilities.y)
    on_link_only = np.isnan(x)
    nowhere = (steps.link == NO_LINK) & on_link_only
    problems.each(
        nowhere, lambda i: f"{steps.place(i)} has an activity with no place. Give a link, or x and y."
    )
    unlinked = (steps.link == NO_LINK) & ~nowhere
    if unlinked.any():
        steps.link[unlinked] = snap(network, x[unlinked], y[unlinked], str(steps.path), problems)
    link = steps.link[on_link_only].clip(0)
    for own, point, nodes in ((steps.x, x, network.node_x), (steps.y, y, network.node_y)):
        own[~steps.has_coordinates] = point[~steps.has_coordinates]
        own[on_link_only] = nodes[network.to_node[link]]
        point[on_link_only] = (nodes[network.from_node[link]] + nodes[network.to_node[link]]) / 2
    return Points(x, y, ~on_link_only)

"""MATSim's network file, versions 1 and 2, and what any network must satisfy."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.kept import STRING
from kineplan.traffic.formats.problems import Problems
from kineplan.traffic.formats.xmlfile import LINE, attributes_of, attributes_xml, escaped, number
from kineplan.traffic.scenario import Floats, Indices, Network, Objects

CRS = "coordinateReferenceSystem"
_BANS = "disallowedNextLinks"
_QUANTITIES = ("length", "freespeed", "capacity", "permlanes")

Place = Callable[[int], str]
"""Names the file and line of the item with some number."""


def read_network(path: Path, problems: Problems, crs: str = "") -> Network:
    """Read a network, whose coordinate system is `crs` unless it says otherwise."""
    nodes: list[tuple] = []
    links: list[tuple] = []
    bans = {}
    root, elements = xmlfile.stream(path, ["network"], ["node", "link"])
    for element in elements:
        get = element.get
        if element.tag == "node":
            nodes.append((get(LINE), get("id", ""), get("x"), get("y")))
        else:
            if len(element) and (banned := attributes_of(element).get(_BANS)):
                bans[len(links)] = banned
            ends = (get(LINE), get("id", ""), get("from"), get("to"), get("modes", "car"))
            links.append((*ends, *map(get, _QUANTITIES)))
    if not nodes or not links:
        raise InputError(f"{path}: the network has no {'links' if nodes else 'nodes'}. Check the file.")
    node_lines, node_ids, *coordinates = np.array(nodes, dtype=object).T.copy()
    link_lines, link_ids, starts, stops, modes, *quantities = np.array(links, dtype=object).T.copy()

    def node(i: int) -> str:
        return f"{path}, line {node_lines[i]}: node {node_ids[i]!r}"

    def link(i: int) -> str:
        return f"{path}, line {link_lines[i]}: link {link_ids[i]!r}"

    x, y = (_numbers(texts, name, node, problems) for name, texts in zip("xy", coordinates, strict=True))
    length, speed, capacity, lanes = (
        _numbers(texts, name, link, problems) for name, texts in zip(_QUANTITIES, quantities, strict=True)
    )
    index = number_ids(node_ids, node, problems)
    number_ids(link_ids, link, problems)
    start, stop = (look_up(ids, index, "node", link, problems) for ids in (starts, stops))
    header = next(root.iter("links"), root)
    try:
        period, cell = (
            xmlfile.seconds(header.get("capperiod", "1:00")),
            header.get("effectivecellsize", "7.5"),
        )
        if not (period > 0 and number(cell) > 0):
            raise ValueError("each must be above 0.")
    except ValueError as error:
        raise InputError(f"{xmlfile.place(path, header)}: capperiod or effectivecellsize: {error}") from None
    tidy = cache(lambda text: ",".join(mode.strip() for mode in text.split(",")))
    modes = np.array([tidy(text) for text in modes], dtype=object)
    network = Network(
        *(node_ids, x, y, link_ids, start, stop, length, speed, capacity * (3600 / period), lanes, modes),
        cell_size=number(cell),
        crs=attributes_of(root).get(CRS, crs).strip(),
    )
    if bans:
        network = replace(network, banned_turns=tuple(_banned_turns(bans, network, link, problems)))
    return checked(network, str(path), link, problems)


def _numbers(texts: Objects, name: str, place: Place, problems: Problems) -> Floats:
    values = np.array([number(text) for text in texts])
    good = (np.abs(values) < xmlfile.MAX_METRES) | (values > 0) & (name in ("freespeed", "capacity"))
    good &= (values >= 0) | (name in "xy")
    wanted = "a number" if name in "xy" else "a number of at least 0"
    problems.each(~good, lambda i: f"{place(i)} has {name}={texts[i]!r}. Give {wanted}, as in 13.9.")
    return np.where(good, values, 1.0)


def number_ids(ids: Objects, place: Place, problems: Problems) -> dict[str, int]:
    """Each id's position. An empty or repeated id is a fault."""
    index = dict(zip(ids[::-1], range(len(ids) - 1, -1, -1), strict=True))
    if len(index) < len(ids):
        again = np.array([index[each] != i for i, each in enumerate(ids)])
        problems.each(again, lambda i: f"{place(i)} is there twice. Give each its own id.")
    problems.each(ids == "", lambda i: f"{place(i)} has no id. Give it one.")
    return index


def look_up(
    ids: Sequence | Objects, index: dict[str, int], what: str, place: Place, problems: Problems
) -> Indices:
    """The position of each of `ids` in `index`; -1, and a fault, for one that is not there."""
    found = np.array([index.get(each, -1) for each in ids], dtype=np.int32)
    problems.each(found < 0, lambda i: f"{place(i)} names the unknown {what} {ids[i]!r}. Add or correct it.")
    return found


def _banned_turns(
    bans: dict[int, str], network: Network, place: Place, problems: Problems
) -> Iterator[tuple[int, ...]]:
    for link, text in bans.items():
        try:
            for following in json.loads(text).get("car", []):
                if following and all(each in network.link_index for each in following):  # Others never apply.
                    yield (link, *(network.link_index[each] for each in following))
        except (ValueError, AttributeError, TypeError, RecursionError):
            problems.fault(f'{place(link)} has unreadable {_BANS}. Write {{"car":[["NEXT LINK"]]}}.', _BANS)


def spaceless(ids: Objects) -> Objects:
    """Ids with underscores for spaces, which separate the links of a route."""
    return np.array(["_".join(each.split()) for each in ids], dtype=object)


def beelines(network: Network) -> Floats:
    """The distance between each link's nodes, in the unit of the coordinates."""
    start, stop = network.from_node, network.to_node
    return np.hypot(
        network.node_x[stop] - network.node_x[start], network.node_y[stop] - network.node_y[start]
    )


def in_degrees(network: Network) -> bool:
    """Whether the coordinates look like longitudes and latitudes."""
    on_earth = np.abs(network.node_x).max() <= 180 and np.abs(network.node_y).max() <= 90
    return bool(on_earth and 0 < np.median(beelines(network)) < 0.5)


def checked(network: Network, source: str, place: Place, problems: Problems) -> Network:
    """Report what would spoil a run. Links that no car could ever leave are closed to cars."""
    car = network.car
    if in_degrees(network) and np.median(network.length) < 0.5:
        fix = "Project the network to a coordinate system in metres, and compute the lengths again."
        problems.fault(f"{source}: the median length, {np.median(network.length):.2g}, is in degrees. {fix}")
    spaced = np.array([len(each.split()) > 1 or each != each.strip() for each in network.link_ids])
    problems.each(car & spaced, lambda i: f"{place(i)} has a space in its id, which breaks routes. Use _.")
    if (instant := car & ((network.length == 0) | np.isinf(network.freespeed))).any():
        what = "car links have no length or an infinite speed; each takes one second to cross"
        problems.notes.append(f"{instant.sum():,} {what}. The first: {place(int(instant.argmax()))}.")
    stopped = (network.freespeed == 0) | (network.length / xmlfile.MAX_SECONDS > network.freespeed)
    if (shut := car & (stopped | (network.capacity == 0))).any():
        what = "links have no capacity or no speed, and are closed to cars"
        problems.notes.append(f"{shut.sum():,} {what}. The first: {place(int(shut.argmax()))}.")
    modes = network.modes.copy()
    modes[shut] = [",".join(mode for mode in each.split(",") if mode != "car") for each in modes[shut]]
    speed = np.where(stopped, np.maximum(network.length, 1) / xmlfile.MAX_SECONDS, network.freespeed)
    return replace(network, modes=modes, freespeed=speed, capacity=np.minimum(network.capacity, 1e12))


def network_xml(network: Network) -> Iterator[str]:
    """The text of a version 2 file."""
    yield xmlfile.DECLARATION + xmlfile.doctype("network", "network_v2") + "<network>\n"
    if network.crs:
        yield attributes_xml([(CRS, STRING, network.crs)]) + "\n"
    nodes = escaped(network.node_ids)
    points = zip(nodes, network.node_x.tolist(), network.node_y.tolist(), strict=True)
    yield "<nodes>\n" + "".join(f'<node id="{node}" x="{x}" y="{y}"/>\n' for node, x, y in points)
    yield f'</nodes>\n<links capperiod="01:00:00" effectivecellsize="{network.cell_size}">\n'
    bans: dict[int, list[list[str]]] = {}
    for link, *following in network.banned_turns:
        bans.setdefault(link, []).append(network.link_ids[following].tolist())
    inner = np.full(len(network.link_ids), "/>", dtype=object)
    for link, sequences in bans.items():
        java = "org.matsim.core.network.turnRestrictions.DisallowedNextLinks"
        inner[link] = f">{attributes_xml([(_BANS, java, json.dumps({'car': sequences}))])}</link>"
    speed = [str(each).replace("inf", "Infinity") for each in network.freespeed.tolist()]
    row = (
        "<link" + "".join(f' {name}="{{}}"' for name in ("id", "from", "to", *_QUANTITIES, "modes")) + "{}\n"
    )
    ends = (escaped(network.link_ids), nodes[network.from_node], nodes[network.to_node])
    sizes = (network.length.tolist(), speed, network.capacity.tolist(), network.lanes.tolist())
    yield "".join(map(row.format, *ends, *sizes, escaped(network.modes), inner)) + "</links>\n</network>\n"

"""Reading MATSim's network file, versions 1 and 2."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Floats, Objects, objects
from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.attributes import other_attributes, used
from kineplan.traffic.formats.matsim.coordinates import CRS
from kineplan.traffic.formats.matsim.return_links import RETURN_PREFIX
from kineplan.traffic.formats.network_checks import checked, look_up, number_ids
from kineplan.traffic.formats.problems import Place, Problems
from kineplan.traffic.formats.xmlfile import LINE, number
from kineplan.traffic.model.attributes import Attributes
from kineplan.traffic.model.network import Network, NetworkAttributes

BANS = "disallowedNextLinks"
QUANTITIES = ("length", "freespeed", "capacity", "permlanes")

_OF_NETWORK = used("type", "capDivider", "xml:lang")
_OF_ALL_LINKS = used("capperiod", "effectivecellsize", "capPeriod", "capDivider", "capdivider")
_OF_NODE = used("id", "x", "y")
_OF_LINK = used("id", "from", "to", "modes", *QUANTITIES)


def read_network(path: Path, problems: Problems, crs: str = "") -> Network:
    """Read a network, whose coordinate system is `crs` unless it says otherwise."""
    nodes: list[tuple] = []
    links: list[tuple] = []
    node_attributes: dict[str, Attributes] = {}
    link_attributes: dict[str, Attributes] = {}
    bans: dict[int, str] = {}
    root, elements = xmlfile.stream(path, ["network"], ["node", "link"])
    for element in elements:
        get = element.get
        name = get("id", "")
        if name.startswith(RETURN_PREFIX):
            continue
        if element.tag == "node":
            nodes.append((get(LINE), name, get("x"), get("y")))
            if others := other_attributes(element, _OF_NODE):
                node_attributes[name] = others
            continue
        if others := other_attributes(element, _OF_LINK):
            link_attributes[name] = others
        if len(element) and others.get(BANS):
            bans[len(links)] = others.get(BANS)
        links.append((get(LINE), name, get("from"), get("to"), get("modes", "car"), *map(get, QUANTITIES)))
    if not nodes or not links:
        raise InputError(f"{path}: the network has no {'links' if nodes else 'nodes'}. Check the file.")
    node_lines, node_ids, x, y = np.array(nodes, dtype=object).T
    link_lines, link_ids, starts, stops, modes, length, speed, capacity, lanes = np.array(
        links, dtype=object
    ).T

    def node(i: int) -> str:
        return f"{path}, line {node_lines[i]}: node {node_ids[i]!r}"

    def link(i: int) -> str:
        return f"{path}, line {link_lines[i]}: link {link_ids[i]!r}"

    index = number_ids(node_ids, node, problems)
    number_ids(link_ids, link, problems)
    header = next(root.iter("links"), root)
    period, cell_size = _period_and_cell_size(path, header)
    tidy = cache(lambda text: ",".join(mode.strip() for mode in text.split(",")))
    of_network = other_attributes(root, _OF_NETWORK)
    network = Network(
        node_ids=node_ids,
        node_x=_numbers(x, "x", node, problems),
        node_y=_numbers(y, "y", node, problems),
        link_ids=link_ids,
        from_node=look_up(starts, index, "node", link, problems),
        to_node=look_up(stops, index, "node", link, problems),
        length=_numbers(length, "length", link, problems),
        freespeed=_numbers(speed, "freespeed", link, problems),
        capacity=_numbers(capacity, "capacity", link, problems) * (3600 / period),
        lanes=_numbers(lanes, "permlanes", link, problems),
        modes=objects(map(tidy, modes)),
        cell_size=cell_size,
        crs=of_network.get(CRS, crs).strip(),
        attributes=NetworkAttributes(
            of_network, other_attributes(header, _OF_ALL_LINKS), node_attributes, link_attributes
        ),
    )
    if bans:
        network = replace(network, banned_turns=tuple(_banned_turns(bans, network, link, problems)))
    return checked(network, str(path), link, problems)


def _period_and_cell_size(path: Path, header: Element) -> tuple[float, float]:
    try:
        period = xmlfile.seconds(header.get("capperiod", "1:00"))
        cell_size = number(header.get("effectivecellsize", "7.5"))
        if not (period > 0 and cell_size > 0):
            raise ValueError("each must be above 0.")
    except ValueError as error:
        raise InputError(f"{xmlfile.place(path, header)}: capperiod or effectivecellsize: {error}") from None
    return period, cell_size


def _numbers(texts: Objects, name: str, place: Place, problems: Problems) -> Floats:
    values = np.array([number(text) for text in texts])
    is_coordinate = name in ("x", "y")
    may_be_infinite = name in ("freespeed", "capacity")
    good = (np.abs(values) < xmlfile.MAX_METRES) | ((values > 0) & may_be_infinite)
    good &= (values >= 0) | is_coordinate
    wanted = "a number" if is_coordinate else "a number of at least 0"
    problems.each(~good, lambda i: f"{place(i)} has {name}={texts[i]!r}. Give {wanted}, as in 13.9.")
    return np.where(good, values, 1.0)


def _banned_turns(
    bans: dict[int, str], network: Network, place: Place, problems: Problems
) -> Iterator[tuple[int, ...]]:
    for link, text in bans.items():
        try:
            for following in json.loads(text).get("car", []):
                if following and all(each in network.link_index for each in following):  # Others never apply.
                    yield (link, *(network.link_index[each] for each in following))
        except (ValueError, AttributeError, TypeError, RecursionError):
            problems.fault(f'{place(link)} has unreadable {BANS}. Write {{"car":[["NEXT LINK"]]}}.', BANS)

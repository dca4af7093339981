"""Writing a network as MATSim's version 2, with all the attributes that it came with."""

import json
from collections import defaultdict
from collections.abc import Iterator

from kineplan.traffic.formats import xmlfile
from kineplan.traffic.formats.matsim.attributes import as_xml, element_xml
from kineplan.traffic.formats.matsim.coordinates import with_system
from kineplan.traffic.formats.matsim.network import BANS
from kineplan.traffic.formats.xmlfile import escape, escaped
from kineplan.traffic.model.attributes import NO_ATTRIBUTES, STRING, Attributes
from kineplan.traffic.model.network import Network

_BANS_CLASS = "org.matsim.core.network.turnRestrictions.DisallowedNextLinks"
_VERSION_1_ONLY = ("volume", "nt_category", "nt_type")
"""XML attributes of a link that version 2 refuses. They become entries of its <attributes>."""


def network_xml(network: Network) -> Iterator[str]:
    given = network.attributes
    in_tag, inner = as_xml(with_system(given.network, network.crs) if network.crs else given.network)
    yield xmlfile.DECLARATION + xmlfile.doctype("network", "network_v2")
    yield f"<network{in_tag}>{inner}\n<nodes>\n"
    for node, x, y in zip(network.node_ids, network.node_x.tolist(), network.node_y.tolist(), strict=True):
        in_tag, inner = as_xml(given.nodes.get(node, NO_ATTRIBUTES))
        yield element_xml("node", f' id="{escape(node)}" x="{x}" y="{y}"{in_tag}', inner) + "\n"
    in_tag, _ = as_xml(given.all_links)
    yield f'</nodes>\n<links capperiod="01:00:00" effectivecellsize="{network.cell_size}"{in_tag}>\n'
    yield from _links(network)
    yield "</links>\n</network>\n"


def _links(network: Network) -> Iterator[str]:
    nodes = escaped(network.node_ids)
    bans = defaultdict(list)
    for link, *following in network.banned_turns:
        bans[link].append(network.link_ids[following].tolist())
    for link, name in enumerate(network.link_ids):
        attributes = network.attributes.links.get(name, NO_ATTRIBUTES)
        values = {
            "id": escape(name),
            "from": nodes[network.from_node[link]],
            "to": nodes[network.to_node[link]],
            "length": network.length[link],
            "freespeed": str(attributes.get("freespeed") or network.freespeed[link]).replace(
                "inf", "Infinity"
            ),
            "capacity": network.capacity[link],
            "permlanes": network.lanes[link],
            "modes": escape(attributes.get("modes", network.modes[link])),
        }
        in_tag, inner = as_xml(_for_version_2(attributes, bans.get(link, [])), ("freespeed", "modes"))
        yield (
            element_xml("link", "".join(f' {key}="{value}"' for key, value in values.items()) + in_tag, inner)
            + "\n"
        )


def _for_version_2(attributes: Attributes, car_bans: list[list[str]]) -> Attributes:
    """A link's attributes, with the network's bans for cars beside those that it has for other modes."""
    bans = json.loads(attributes.get(BANS) or "{}")
    if sorted(bans.get("car", [])) != sorted(car_bans):
        attributes = attributes.with_value(BANS, json.dumps(bans | {"car": car_bans}), _BANS_CLASS)
    if any(each.name in _VERSION_1_ONLY for each in attributes):
        return Attributes(
            [
                each._replace(java_class=each.java_class or STRING) if each.name in _VERSION_1_ONLY else each
                for each in attributes
            ]
        )
    return attributes

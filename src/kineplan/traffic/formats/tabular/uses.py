"""The modes that a link allows, from GMNS's lists of uses or AequilibraE's strings of letters."""

import re
from collections.abc import Mapping

from kineplan.tables import Table, loose
from kineplan.traffic.base.arrays import Objects, objects

USES = ("allowed_uses", "modes")
"""The column of the modes that a link allows."""

UseGroups = Mapping[str, list[str]]
"""The uses in each of GMNS's groups of uses."""

_CAR_USES = {"all", "auto", "car", "sov", "drive"}
"""The uses that let cars in."""
_OTHER_USES = {"walk", "bike", "bicycle", "bus", "truck", "pt", "transit", "rail", "none"}
"""Words that are no strings of letters."""
_LETTERS = {"c": "car", "t": "pt", "w": "walk", "b": "bike"}
"""The modes with which every AequilibraE project begins."""


def read_modes(links: Table, groups: UseGroups) -> Objects:
    """Each row's modes, joined by commas. A row that names none is open to cars.

    Args:
        links: A table that may have a column of uses.
        groups: The groups of uses that it may name.
    """
    if not links.find(USES):
        return objects("car", len(links))
    cells = links.text(USES, missing=True)
    uses = {cell: split_uses(cell) for cell in set(cells)}
    words = {word for each in uses.values() for word in each}
    one_word_each = all(len(each) <= 1 for each in uses.values())
    if links.find("a_node") and one_word_each and words.isdisjoint(_CAR_USES | _OTHER_USES):
        uses = {cell: [_LETTERS.get(letter, letter) for letter in cell] for cell in uses}
    modes = {cell: _modes(each or ["car"], groups) for cell, each in uses.items()}
    return objects(modes[cell] for cell in cells)


def split_uses(cell: str) -> list[str]:
    """The uses in a list, whatever separates them."""
    return [loose(word) for word in re.split(r"[,;|\s]+", cell) if word]


def _modes(uses: list[str], groups: UseGroups) -> str:
    found = list(dict.fromkeys(uses))
    for use in found:  # The list grows, since a group may hold groups.
        if use not in _CAR_USES:
            found.extend(member for member in groups.get(use, []) if member not in found)
    modes = ("car" if use in _CAR_USES else use for use in found if use in _CAR_USES or use not in groups)
    return ",".join(dict.fromkeys(mode for mode in modes if mode != "none"))

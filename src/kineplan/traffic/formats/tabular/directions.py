"""Which ways each row of a table of links may be driven.

The network's links are one-way, so a row gives one link or two. GMNS says so in the column `directed`.
AequilibraE and TransCAD number the direction: 1 is from the first node to the second ("ab"), -1 is the other
way ("ba"), and 0 is both. Their speeds, lanes and capacities may come in a column for each way.
"""

from typing import NamedTuple

import numpy as np

from kineplan.tables import Table, loose
from kineplan.traffic.base.arrays import Flags, Objects, Offsets
from kineplan.traffic.formats.problems import Problems

_DIRECTED = ("directed", "oneway")
"""The column that says whether a link is one-way."""
_TWO_WAY = ("two_way", "bidirectional")
"""The column that says the opposite."""
_DIRECTION = ("direction", "dir")
"""The column that numbers the direction."""
_AB = 1
_BA = -1
_BOTH = 0
_WORDS = {
    **dict.fromkeys(["1", "+1", "", "ab", "forward", "oneway"], _AB),
    **dict.fromkeys(["-1", "−1", "ba", "backward", "reverse"], _BA),
    **dict.fromkeys(["0", "both", "twoway"], _BOTH),
}
_COMPASS = {
    *("ne", "nw", "se", "sw", "inbound", "outbound"),
    *(
        word
        for point in ("north", "east", "south", "west")
        for word in (point, f"{point}bound", point[0], f"{point[0]}b")
    ),
}
"""Words that only label a one-way link."""


class Directions(NamedTuple):
    """By link: one for each row in the table's order, and then the reverses of the two-way rows."""

    row: Offsets
    backward: Flags
    """Whether it runs from its row's second node to the first."""


def read_directions(links: Table, starts: Objects, stops: Objects, problems: Problems) -> Directions:
    """The links that the rows stand for.

    Args:
        links: The table of links.
        starts: Each row's first node.
        stops: Its second node.
        problems: Gathers faults and notes.
    """
    direction = np.full(len(links), _AB)
    if links.find(_DIRECTED):
        direction[~links.flags(_DIRECTED, default=True)] = _BOTH
    elif links.find(_TWO_WAY):
        direction[links.flags(_TWO_WAY, default=False)] = _BOTH
    elif links.find(_DIRECTION):
        direction = _numbered(links, starts, stops, problems)
    two_way = np.flatnonzero(direction == _BOTH)
    return Directions(
        row=np.concatenate([np.arange(len(links)), two_way]),
        backward=np.concatenate([direction == _BA, np.ones(len(two_way), np.bool_)]),
    )


def one_way_names(names: tuple[str, ...], way: str) -> tuple[str, ...]:
    """The names that a column may have if it holds the values of just one `way`, "ab" or "ba"."""
    return tuple(each for name in names for each in (f"{name}_{way}", f"{way}_{name}"))


def _numbered(links: Table, starts: Objects, stops: Objects, problems: Problems) -> np.ndarray:
    cells = links.ids(_DIRECTION, missing=True)
    words = {cell: loose(cell) if cell[:1].isalpha() else cell for cell in set(cells)}
    known = np.array([words[cell] in _WORDS or words[cell] in _COMPASS for cell in cells])
    meaning = "1 is from the first node to the second, -1 the other way, and 0 both ways"
    rename = "If the column means something else, rename it."
    links.reject(~known, _DIRECTION, f"is unknown: {meaning}. {rename}")
    direction = np.array([_WORDS.get(words[cell], _AB) for cell in cells])
    if (direction != _AB).any() and not links.find("a_node"):
        # Outside AequilibraE's tables, 0 and 1 may be mere labels for the two rows of a street.
        pairs = set(zip(starts, stops, strict=True))
        has_opposite = np.array([pair in pairs for pair in zip(stops, starts, strict=True)])
        doubled = has_opposite & (direction != _AB) & (starts != stops)
        links.reject(doubled, _DIRECTION, f"repeats the row for the opposite way, since {meaning}. {rename}")
        problems.notes.append(f"{links.source}: in the column {links.find(_DIRECTION)}, {meaning}.")
    return direction

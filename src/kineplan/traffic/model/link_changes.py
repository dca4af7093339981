"""Changes of links' speeds and lanes during the day, as MATSim's network change events state them."""

from typing import NamedTuple

import numpy as np

from kineplan.traffic.base.arrays import Floats, Indices
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.model.windows import LinkWindows


class LinkChanges(NamedTuple):
    """At its `time`, a link's value becomes `factor` times what it was, plus `offset`.

    They stand in order of link, and then of time.
    """

    link: Indices = frozen(np.empty(0, np.int32))
    time: Floats = frozen(np.empty(0))
    factor: Floats = frozen(np.empty(0))
    offset: Floats = frozen(np.empty(0))

    def same_as(self, other: "LinkChanges") -> bool:
        return all(np.array_equal(self[column], other[column]) for column in range(len(self)))

    def windows(self, initial: Floats, least: float = 0.0) -> LinkWindows:
        """The value that holds from each change up to the link's next, given each link's `initial` one."""
        is_first = np.diff(self.link, prepend=-1) != 0
        values = []
        value = 0.0
        columns = is_first, initial[self.link], self.factor, self.offset
        for first, at_first, factor, offset in zip(*(column.tolist() for column in columns), strict=True):
            before = at_first if first else value
            value = max(least, (before * factor if factor else 0.0) + offset)
            values.append(value)
        end = np.where(np.roll(is_first, -1), np.inf, np.roll(self.time, -1))
        return LinkWindows(self.link, self.time, end, np.array(values, float))

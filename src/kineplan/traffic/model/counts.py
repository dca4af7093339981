"""Traffic counts: how many vehicles left some links for another, in some intervals of the day.

They are of the real city, of which a scenario is mostly a sample. Links are named by id, so that counts stay
right when a network is edited.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kineplan.errors import InputError
from kineplan.traffic.base.arrays import Floats, Objects, Offsets
from kineplan.traffic.base.frozen import Frozen
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.parameters import Settings

ALL_MODES = ""
"""The mode of a count that does not tell vehicles apart."""
MOST_VOLUME = 1e7
"""The largest volume that is accepted for one link and interval."""
_BY_ROW = ("link", "station", "mode", "start", "end", "volume")


@dataclass(frozen=True, eq=False, repr=False)
class Counts(Frozen):
    """Row i says that `volume[i]` vehicles of `mode[i]` left `link[i]` from `start[i]` up to `end[i]`."""

    link: Objects
    station: Objects
    """The name of the place; empty if it has none."""
    mode: Objects
    start: Floats
    end: Floats
    volume: Floats
    scale: float | None = None
    """How many real vehicles a simulated one stands for. By default, 1 ÷ the scenario's flow factor."""
    notes: tuple[str, ...] = ()
    """What the reader assumed, or left out."""
    inputs: tuple[Path, ...] = ()
    """The files that were read."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scale is not None and not 0 < self.scale < np.inf:
            raise InputError(f"The scale of counts must be above 0 (10 for a 10% sample), not {self.scale}.")
        if any(getattr(self, name).shape != (len(self.link),) for name in _BY_ROW):
            raise InputError("Counts must be six arrays of one length.")
        timed = (self.start >= 0) & (self.start < self.end) & (self.end < np.inf)
        if not (timed & (self.volume >= 0) & (self.volume <= MOST_VOLUME)).all():
            raise InputError(
                f"Each count needs a start, a later end, and a volume from 0 to {MOST_VOLUME:,.0f}."
            )

    def __len__(self) -> int:
        return len(self.link)

    def __repr__(self) -> str:
        return f"<Counts: {len(self):,} on {len(set(self.link)):,} links>"

    def only(self, rows: np.ndarray) -> "Counts":
        """The counts of some rows."""
        return replace(self, **{name: getattr(self, name)[rows] for name in _BY_ROW})

    def link_numbers(self, network: Network) -> Offsets:
        """By row, the link's number in `network`; -1 if that lacks it."""
        return np.array([network.link_index.get(link, -1) for link in self.link.tolist()], np.int64)

    def usable(self, network: Network, settings: Settings) -> "Counts":
        """The counts of links that `network` has and of modes that are driven, with a note on any others."""
        known = self.link_numbers(network) >= 0
        driven = np.array(
            [mode in (ALL_MODES, *settings.main_modes) for mode in self.mode.tolist()], np.bool_
        )
        causes = []
        if lacking := sorted(set(self.link[~known])):
            causes.append(f"The network lacks {len(lacking):,} of the counted links, such as {lacking[0]!r}.")
        if others := sorted(set(self.mode[~driven])):
            causes.append(f"Vehicles are counted of modes that are not driven: {', '.join(others[:5])}.")
        if not (known & driven).any():
            raise InputError(
                " ".join([*causes, "No count is left. Are these the counts of another scenario?"])
            )
        notes = (*self.notes, *(f"{cause} Those counts are left out." for cause in causes))
        return replace(self.only(known & driven), notes=notes)

    def scale_under(self, settings: Settings) -> float:
        """How many real vehicles a simulated one stands for."""
        return self.scale or 1 / settings.flow_factor

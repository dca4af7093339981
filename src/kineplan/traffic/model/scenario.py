"""The scenario: all that a day needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from kineplan.traffic.base.frozen import Frozen
from kineplan.traffic.model.counts import Counts
from kineplan.traffic.model.link_changes import LinkChanges
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.parameters import Scoring, Settings, Teleport, TripRules
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.population import Population
from kineplan.traffic.model.replanning import STANDARD, Replanning
from kineplan.traffic.model.transit import RouterSettings, Timetable
from kineplan.traffic.model.vehicles import VehicleType
from kineplan.traffic.model.windows import LinkWindows


@dataclass(frozen=True, eq=False, repr=False)
class Scenario(Frozen):
    """A city, its people and their given plans. `dataclasses.replace` makes a changed copy."""

    name: str
    network: Network
    population: Population
    plans: Plans
    scoring: tuple[Scoring, ...]
    """One for each of `population.groups`."""
    settings: Settings = field(default_factory=Settings)
    capacity_factors: LinkWindows = field(default_factory=LinkWindows)
    """Shares of the flow capacity that remain. Where windows overlap, they multiply."""
    tolls: LinkWindows = field(default_factory=LinkWindows)
    """Money paid on entering a link, unless they are `CordonTolls` or `AreaTolls`. Overlaps add up."""
    teleports: Mapping[str, Teleport] = field(default_factory=dict)
    """By mode, how long a leg takes that comes with no route."""
    speed_changes: LinkChanges = field(default_factory=LinkChanges)
    lane_changes: LinkChanges = field(default_factory=LinkChanges)
    vehicle_types: tuple[VehicleType, ...] = (VehicleType(),)
    """Those that legs drive, with the standard car first."""
    timetable: Timetable | None = None
    transit_router: RouterSettings = field(default_factory=RouterSettings)
    counts: Counts | None = None
    """What was counted in the real city. Simulated days are compared with it."""
    notes: tuple[str, ...] = ()
    """What the user should know before a run, such as settings that are not modelled."""
    inputs: tuple[Path, ...] = ()
    """The files that were read, which no output may replace."""
    original: "Original | None" = None
    """None, unless the scenario comes from MATSim's files."""
    replanning: Replanning = STANDARD
    trip_rules: TripRules = field(default_factory=TripRules)
    edits: tuple[str, ...] = ()
    """What `edit` has changed, in sentences."""

    def teleport(self, mode: str) -> Teleport | None:
        """How long a leg by a mode takes, whether the given plans use it or not."""
        return self.teleports.get(mode) or self.trip_rules.teleports.get(mode)

    def with_notes(self, *notes: str) -> "Scenario":
        return replace(self, notes=(*self.notes, *notes))

    def with_inputs(self, *files: Path) -> "Scenario":
        return replace(self, inputs=(*self.inputs, *(file.resolve() for file in files)))

    def with_incidents(self, incidents: LinkWindows) -> "Scenario":
        """This scenario with more losses of capacity."""
        if not len(incidents.link):
            return self
        return replace(self, capacity_factors=self.capacity_factors.joined(incidents))

    def __repr__(self) -> str:
        links = len(self.network.link_ids)
        trips = len(self.population.trips[0])
        return f"<Scenario {self.name!r}: {links:,} links, {len(self.population):,} persons, {trips:,} trips>"


@dataclass(frozen=True, eq=False, repr=False)
class Original:
    """The files that a scenario came from. An export copies those whose content it has not changed."""

    config: Path
    plans_file: Path
    stamps: Mapping[Path, tuple[int, int]]
    """Each file's size and time of change when it was read."""
    scenario: Scenario
    """As it was read."""

"""What a config says of MATSim's search: the strategies by which people try new plans and choose among them.

The defaults are MATSim's. `STANDARD` is the search of a scenario that names no strategy.
"""

from dataclasses import dataclass
from math import inf, nan
from typing import Literal, NamedTuple

SELECTORS = (
    "KeepLastSelected",
    "BestScore",
    "ChangeExpBeta",
    "SelectExpBeta",
    "SelectRandom",
    "SelectPathSizeLogit",
)
"""The strategies that only choose among the remembered plans."""
MUTATORS = ("TimeAllocationMutator", "TimeAllocationMutator_ReRoute")
SINGLE_TRIP_CHANGES = ("ChangeTripMode", "ChangeSingleTripMode")
"""The changes of mode that take no heed of where vehicles stand."""
INNOVATIONS = ("ReRoute", *MUTATORS, "SubtourModeChoice", *SINGLE_TRIP_CHANGES)
"""The strategies that make a new plan."""
REMOVERS = ("WorstPlanSelector", "SelectRandom", "SelectExpBetaForRemoval", "NonSelectedPlanSelector")
"""The ways to choose the plan that is forgotten."""

Behaviour = Literal[
    "fromSpecifiedModesToSpecifiedModes", "fromAllModesToSpecifiedModes", "betweenAllAndFewerConstraints"
]
Schedule = Literal["disabled", "linear", "geometric", "exponential", "msa", "sigmoid"]
Annealed = Literal["globalInnovationRate", "BrainExpBeta", "PathSizeLogitBeta", "learningRate"]


class Strategy(NamedTuple):
    """MATSim's `strategysettings`."""

    name: str
    weight: float
    subpopulation: str = ""
    disable_after: float = inf
    """The last iteration in which it is used."""

    @property
    def moves_times(self) -> bool:
        """This and `changes_modes` go by the name, which also serves for most strategies of extensions."""
        return self.weight > 0 and "timeallocation" in self.name.lower()

    @property
    def changes_modes(self) -> bool:
        return self.weight > 0 and "mode" in self.name.lower()


class Annealing(NamedTuple):
    """MATSim's `AnnealingVariable`: a parameter that falls from iteration to iteration."""

    parameter: Annealed = "globalInnovationRate"
    schedule: Schedule = "sigmoid"
    subpopulation: str = ""
    start: float = nan
    """NaN for the value that the config has elsewhere."""
    end: float = 0.0001
    shape: float = 0.9
    half_life: float = 100.0
    """In iterations or, up to 1, as a share of those with innovation."""


class TimeMutation(NamedTuple):
    """The module `timeAllocationMutator`, in seconds."""

    range: float = 1800.0
    """The largest shift, either way."""
    affects_duration: bool = True
    step: float = 1.0
    around_given: bool = False
    """Whether each shift starts from the given end time, and not from that of the plan that is copied."""
    latest_end: float = inf


class SubtourChoice(NamedTuple):
    """The module `subtourModeChoice`."""

    modes: tuple[str, ...] = ("car", "pt", "bike", "walk")
    chain_based: tuple[str, ...] = ("car", "bike")
    """The modes whose vehicle must be fetched from where it was left."""
    considers_car: bool = False
    """Whether a person with no car or no licence keeps from driving."""
    behaviour: Behaviour = "fromSpecifiedModesToSpecifiedModes"
    single_trip_share: float = 0.0
    """How often one trip changes between modes that are not chain-based, in place of a subtour."""
    same_place_metres: float = 0.0


class ModeChange(NamedTuple):
    """The module `changeMode`."""

    modes: tuple[str, ...] = ("car", "pt")
    considers_car: bool = False
    from_any_mode: bool = False
    """Whether a trip by a mode that is not listed may change too."""


@dataclass(frozen=True)
class Replanning:
    """MATSim's search."""

    strategies: tuple[Strategy, ...] = ()
    memory: int = 5
    """How many plans a person keeps; 0 for all."""
    remover: str = "WorstPlanSelector"
    innovation: float = inf
    """The share of the iterations in which new plans are made."""
    first_iteration: int = 0
    last_iteration: int | None = None
    beta: float = 1.0
    """How sharply scores decide the choice among plans."""
    path_size_beta: float = 1.0
    learning_rate: float = 1.0
    """The weight of a day's score in that of its plan."""
    averaging: float = inf
    """The share of the iterations after which a plan's score is the mean over its days."""
    annealing: tuple[Annealing, ...] = ()
    mutation: TimeMutation = TimeMutation()  # noqa: RUF009 (A named tuple cannot change.)
    subtours: SubtourChoice = SubtourChoice()  # noqa: RUF009
    mode_change: ModeChange = ModeChange()  # noqa: RUF009
    bin_seconds: float = 900.0
    """Routes are chosen on the mean travel times in bins of this length."""
    routing_randomness: float = 0.0
    """The standard deviation of the logarithm of a random factor on what a metre costs in a new route."""
    faults: str = ""
    """What is wrong with the config's values. Only a search needs them, so only a search stops for it."""

    def of_subpopulation(self, name: str) -> tuple[Strategy, ...]:
        """Its strategies. One that has none has those that name no subpopulation, or "default".

        For persons of no subpopulation, those of "person" serve too: published scenarios call them so.
        """
        for each in (name, "", "default", name or "person"):
            if own := tuple(strategy for strategy in self.strategies if strategy.subpopulation == each):
                return own
        return ()

    @property
    def choice(self) -> SubtourChoice:
        """The rules of mode choice: those of `changeMode` if only its strategies change modes."""
        names = {strategy.name for strategy in self.strategies if strategy.changes_modes}
        if names and names <= set(SINGLE_TRIP_CHANGES):
            change = self.mode_change
            return self.subtours._replace(modes=change.modes, considers_car=change.considers_car)
        return self.subtours

    @property
    def offered_modes(self) -> tuple[str, ...]:
        """All that a change of mode may lead to."""
        changes = any(strategy.name in SINGLE_TRIP_CHANGES for strategy in self.strategies)
        return tuple(dict.fromkeys(self.choice.modes + (self.mode_change.modes if changes else ())))

    @property
    def changes_modes(self) -> bool:
        return any(strategy.changes_modes for strategy in self.strategies)


STANDARD = Replanning(
    strategies=(
        Strategy("ChangeExpBeta", 0.8),
        Strategy("ReRoute", 0.1),
        Strategy("TimeAllocationMutator", 0.1),
    ),
    innovation=0.8,
    beta=2.0,
    mutation=TimeMutation(range=7200.0),
)

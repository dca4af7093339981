"""What a planning run is asked, and its constants. `benchmarks/ablation.py` measures what each is worth."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from kineplan.errors import InputError

Objective = Literal["system", "user"]
MOST_CANDIDATES = 63
USUAL_EPOCHS = 20
MOST_EPOCHS = 100_000


class Falling(NamedTuple):
    """A value that falls by the same factor in every epoch of a phase."""

    first: float
    last: float

    def at(self, epoch: int, epochs: int) -> float:
        return self.first and self.first * (self.last / self.first) ** (epoch / max(1, epochs - 1))


@dataclass(frozen=True)
class PlannerOptions:
    """How the planner searches. The defaults suit towns and cities, free and jammed.

    Utils are for MATSim's default scoring, in which an hour of delay costs 12. They are scaled to the
    scenario's own. Times are seconds.
    """

    # Who draws

    share: Falling = Falling(0.32, 0.08)
    """Of all travellers, those who draw in an epoch.

    In the first, all do. The time taken is in proportion.
    """
    batch: float = 0.001
    """Of all travellers, those who draw at once, blind to each other. More then take the same gap."""
    first_batch: float = 0.003
    """The same in the first epoch, and after a gridlock. There is then little to see of the others."""
    shortfall_weight: float = 1.5
    """Those draw first who lose most in queues, plus so many times their gap to the empty road."""
    small_round: int = 3000
    """So many draws are cheap enough, whatever they gain."""
    good_gain: float = 0.25
    """Beyond those, a round shrinks in proportion once a draw gains fewer expected utils than this,"""
    least_round: float = 0.1
    """but not below this share of its size."""

    # Departure times

    candidates: int = 25
    """The departures that are tried for each trip; an odd number up to 63."""
    window: Falling = Falling(10800, 1200)
    """How far a departure may move in one draw. Wide windows spread a peak, and narrow ones find its gaps."""
    first_widening: float = 5 / 3
    """The factor on it in the first epoch, whose draws start from the best times on empty roads.

    It is not for held departures, of which more would move into the night.
    """
    temperature: Falling = Falling(0.03, 0.001)
    """λ, in utils. At 0, everyone takes her best candidate, and candidates stand at even steps."""
    noise_weight: Falling = Falling(1.0, 0.5)
    """The weight of an unpunctual day against a punctual one. Less is better on schedule."""
    smoothing: float = 0.35
    """The share of a link's cost that is taken from its load, and not from the cars of the ledger's day."""
    least_gain: float = 0.03
    """The utils that a change must gain.

    It upsets others' timing further on, which the ledger does not see.
    """

    # Routes

    search_smoothing: float = 0.85
    """As `smoothing`, in the search. It tries many routes, so it would find much luck."""
    heuristic_weight: float = 1.2
    """The factor on the lower bounds of A*. At 1 the search is exact, and much slower."""
    heuristic_growth: float = 0.35
    """It grows by so much for each time that the present route's excess cost holds the empty road's time."""
    visits_per_second: float = 0.7
    """The vertices that a search may visit for each second that it could save."""

    # Spillback and gridlock

    spillback_cost: float = 5.0
    """What a second of spillback costs, in seconds of a usual delay, for each headway of the stuck time."""
    safe_fill: tuple[float, float] = (0.7, 0.3)
    """The share of a link that a queue may fill for free, with a short stuck time and a long one."""
    gridlock_share: float = 0.05
    """A day is gridlocked if this share of people is stuck, or of their driving time blocks others."""
    gridlock_doublings: int = 6
    """Each such day doubles the cost of spillback, up to so many times."""
    rescue_window: float = 14400
    """How far departures may move after such a day."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is Falling:
                object.__setattr__(self, field.name, Falling._make(np.broadcast_to(value, 2).tolist()))
            if not (np.array(value) >= 0).all():
                raise InputError(f"The planner's option {field.name} must be zero or more, not {value}.")
        if self.candidates not in range(7, MOST_CANDIDATES + 1, 2):
            raise InputError(
                f"candidates must be an odd number from 7 to {MOST_CANDIDATES}, not {self.candidates}."
            )
        if not (self.batch and self.first_batch and self.good_gain and self.heuristic_weight >= 1):
            raise InputError("Batches and good_gain must be above 0, and heuristic_weight at least 1.")


@dataclass(frozen=True)
class Request:
    """The arguments of `plan` that decide its result."""

    epochs: int
    max_shift: float | None
    free_times: bool
    max_loss: float | None
    modes: bool
    compliance: float
    jitter: float
    options: PlannerOptions
    seed: int

    def __post_init__(self) -> None:
        if not 1 <= self.epochs <= MOST_EPOCHS:
            raise InputError(f"epochs must be from 1 to {MOST_EPOCHS:,}, not {self.epochs}.")
        if self.max_shift is not None and not self.max_shift >= 0:
            raise InputError(f"max_shift must be zero or more minutes, not {self.max_shift}.")
        if self.max_loss is not None and not self.max_loss >= 0:
            raise InputError(f"max_loss must be zero or more utils, not {self.max_loss}.")
        if not 0 <= self.jitter <= 120:
            raise InputError(f"jitter must be from 0 to 120 minutes, not {self.jitter}.")
        if self.seed < 0:
            raise InputError(f"seed must be zero or more, not {self.seed}.")
        if not 0 <= self.compliance <= 1:
            raise InputError(f"compliance must be a share from 0 to 1, not {self.compliance}.")

    @property
    def max_shift_seconds(self) -> float:
        return np.inf if self.max_shift is None else 60.0 * self.max_shift


class Execution(NamedTuple):
    """The arguments of `plan` that change no result."""

    threads: int | None
    checkpoint: Path | None
    resume: bool
    progress: bool

"""The searches of one calibration."""

from collections.abc import Callable
from dataclasses import dataclass

from kineplan.parallel import Workers
from kineplan.traffic.calibration.constants import Constants
from kineplan.traffic.calibration.corrections import LAST_DAYS, Corrections
from kineplan.traffic.coevolution.run import result_of
from kineplan.traffic.coevolution.run_result import RunResult
from kineplan.traffic.coevolution.search import Coevolution
from kineplan.traffic.model.counts import Counts
from kineplan.traffic.model.scenario import Scenario


@dataclass(frozen=True)
class Searches:
    """What they share."""

    seed: int
    workers: Workers
    advance: Callable[[int], object]
    """Moves the progress bar."""

    def run(
        self,
        scenario: Scenario,
        iterations: int,
        constants: Constants | None = None,
        counts: Counts | None = None,
    ) -> RunResult:
        """A search, in which `constants` are fitted, and choices are reweighted by `counts`."""
        search = Coevolution(scenario, iterations, seed=self.seed, workers=self.workers)
        corrections = None if counts is None else Corrections(search, counts)
        for _ in range(iterations):
            if corrections:
                corrections.update(search)
            if constants:
                constants.update(search)
            search.advance()
            self.advance(1)
        if corrections:
            for _ in range(LAST_DAYS):
                corrections.choose_in_turn(search)
                search.advance()
                self.advance(1)
        return result_of(search)

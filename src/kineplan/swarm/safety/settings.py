"""What the safety filter keeps, beside each agent's own limits."""

from dataclasses import dataclass

from kineplan.errors import InputError
from kineplan.swarm import checks


@dataclass(frozen=True)
class Safety:
    """The settings of the safety filter.

    distance: the least distance between the centres of any two agents. At 0 they pass through each other.
    obstacles: whether the filter keeps agents out of solid obstacles. The optimal control avoids them in any
        case, but it passes so close that the noise within a step causes collisions.
    margin: the room that is left for one step's noise, in standard deviations.
    """

    distance: float = 0.0
    obstacles: bool = True
    margin: float = 5.0

    def __post_init__(self) -> None:
        checks.not_negative(self.distance, "distance")
        checks.not_negative(self.margin, "margin")
        if not isinstance(self.obstacles, bool):
            raise InputError("obstacles must be true or false, without quotes.")

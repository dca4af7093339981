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
    look_ahead: whether the control plans for the distance and the speed limit. Without that, the filter acts
        on the optimal control itself, and only at the last moment.
    """

    distance: float = 0.0
    obstacles: bool = True
    margin: float = 5.0
    look_ahead: bool = True

    def __post_init__(self) -> None:
        checks.not_negative(self.distance, "distance")
        checks.not_negative(self.margin, "margin")
        for name in ("obstacles", "look_ahead"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be true or false, without quotes.")

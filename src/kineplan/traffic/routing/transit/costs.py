"""What a journey by transit costs, in utils, as MATSim's routers count it.

Each second costs its mode's disutility plus the utility of performing, which the rider forgoes. Each change
of vehicle costs the line switch. The router of 2019 also counts distances; today's does not. Neither counts
constants. No rate falls below zero, or a rider would go round in circles.

Equally cheap journeys are common, since walking, waiting and riding cost the same by default. Tiny surcharges
settle them: for fewer changes, then for less walking, then for less time on board, which leaves more slack.
"""

from collections.abc import Mapping
from math import isnan

import numpy as np

from kineplan.traffic.base.arrays import Records
from kineplan.traffic.model.parameters import ModeScoring, Scoring, Teleport
from kineplan.traffic.model.scenario import Scenario

RATES = np.dtype(
    [
        ("walk_second", "f8"),
        ("walk_metre", "f8"),
        ("wait_second", "f8"),
        ("ride_second", "f8"),
        ("ride_metre", "f8"),  # Along the beelines from stop to stop.
        ("switch", "f8"),
    ]
)
LEAST_PER_HOUR = 0.001
"""Even a rider whose time is worth nothing takes the faster of two journeys."""
SWITCH_SURCHARGE = 1e-5
WALK_SURCHARGE = 1e-9
"""For each second, as is the next."""
RIDE_SURCHARGE = 1e-10
USUAL_WALK = Teleport(speed=3 / 3.6)


def group_rates(scenario: Scenario) -> Records:
    """The `RATES` of each of the population's groups."""
    by_distance = not scenario.settings.current_dialect
    return np.array([_rates(scoring, by_distance) for scoring in scenario.scoring], RATES)


def walk_rule(teleports: Mapping[str, Teleport]) -> Teleport:
    """How fast riders walk. Where walks are routed over the network, that of the walks to it counts."""
    rules = (teleports.get(mode, Teleport()) for mode in ("walk", "non_network_walk", "transit_walk"))
    return next((rule for rule in rules if not isnan(rule.speed)), USUAL_WALK)


def _rates(scoring: Scoring, by_distance: bool) -> tuple[float, ...]:
    def per_second(per_hour: float) -> float:
        return max(scoring.performing - per_hour, LEAST_PER_HOUR) / 3600

    def per_metre(mode: ModeScoring) -> float:
        utility = mode.per_metre + mode.money_per_metre * scoring.utility_of_money
        return max(-utility, 0.0) if by_distance else 0.0

    walk = scoring.modes.get("walk", ModeScoring())
    ride = scoring.modes.get("pt", ModeScoring())
    waiting = ride.per_hour if scoring.waiting_for_transit is None else scoring.waiting_for_transit
    return (
        per_second(walk.per_hour) + WALK_SURCHARGE,
        per_metre(walk),
        per_second(waiting),
        per_second(ride.per_hour) + RIDE_SURCHARGE,
        per_metre(ride),
        max(-scoring.line_switch, 0.0) + SWITCH_SURCHARGE,
    )

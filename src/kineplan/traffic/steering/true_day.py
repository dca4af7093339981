"""The true day: the simulation that is steered, with the incidents that the controller is not told of.

It gives the probe counts, and its drivers take the advice that comes in time. A controller does not know
where each car is, so some of its advice is too late: a departure that has passed, or a turn already missed.
"""

import numpy as np

from kineplan.traffic.base.arrays import Flags, Floats, Indices
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.windows import LinkWindows
from kineplan.traffic.simulation.simulator import Simulation
from kineplan.traffic.steering.replanning import Situation


class TrueDay:
    """A day under way. The caller advances its `simulation`.

    Args:
        scenario: With the plans that people set out with.
        incidents: The losses of capacity that really happen.
        jitter: How far off schedule people are, in minutes (s.d.).
        seed: For the simulation.
    """

    def __init__(self, scenario: Scenario, incidents: LinkWindows, *, jitter: float, seed: int) -> None:
        self.simulation = Simulation(scenario.with_incidents(incidents), jitter=jitter, seed=seed)
        self._incidents = incidents

    def count(self, probes: Flags) -> Floats:
        """On each link, the cars of the persons who are flagged in `probes`."""
        position = self.simulation.position[probes]
        simulation = self.simulation
        links = simulation.plans.legs.route_links[position[position >= 0]]
        return np.bincount(links, minlength=len(simulation.scenario.network.link_ids)).astype(float)

    def situation(self, now: float) -> Situation:
        """All that has happened up to `now`, and nothing of the future."""
        begun = LinkWindows._make(column[self._incidents.start <= now] for column in self._incidents)
        incidents = begun._replace(end=np.where(begun.end > now, np.inf, begun.end))
        return Situation(incidents, self.simulation.departure, self.simulation.plans)

    def follow(self, advice: Plans) -> None:
        """Take from `advice` the departures that are still ahead, and the routes that fit what is driven."""
        simulation = self.simulation
        plans = simulation.plans
        position = simulation.position
        driven = np.where(np.isnan(simulation.leg_departure), 0, np.diff(plans.legs.route_first))
        on_road = simulation.leg[position >= 0]
        driven[on_road] = position[position >= 0] - plans.legs.route_first[on_road] + 1
        in_time = [
            leg
            for leg in plans.legs.rerouted(advice.legs)
            if _can_switch(plans.legs.route(leg), advice.legs.route(leg), driven[leg])
        ]
        not_departed = np.isnan(simulation.departure)
        simulation.revise(
            Plans(
                end_time=np.where(not_departed, advice.end_time, plans.end_time),
                duration=np.where(not_departed, advice.duration, plans.duration),
                legs=plans.legs.with_routes_of(advice.legs, np.array(in_time)) if in_time else plans.legs,
            )
        )


def _can_switch(old: Indices, new: Indices, driven: int) -> bool:
    """Whether two routes share the links that are `driven` or begun, and both go on after them."""
    return driven < min(len(old), len(new)) and np.array_equal(old[:driven], new[:driven])

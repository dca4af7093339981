"""The true day: it counts probes, and its drivers take the advice that comes in time."""

import numpy as np

from kineplan.traffic.planning.rounds import with_routes
from kineplan.traffic.routing import gather_routes
from kineplan.traffic.scenario import Flags, Floats, LinkWindows, Network, Plans, Scenario
from kineplan.traffic.simulation import Simulation
from kineplan.traffic.steering.replanning import Situation
from kineplan.traffic.tracking.tracker import with_incidents


class TrueDay:
    def __init__(self, scenario: Scenario, incidents: LinkWindows, *, jitter: float, seed: int) -> None:
        self.simulation = Simulation(with_incidents(scenario, incidents), jitter=jitter, seed=seed)
        self._incidents = incidents

    def count(self, probes: Flags) -> Floats:
        """The cars of these persons on each link."""
        at, simulation = self.simulation.position[probes], self.simulation
        links = simulation.plans.route_links[at[at >= 0]]
        return np.bincount(links, minlength=len(simulation.scenario.network.link_ids)).astype(float)

    def situation(self, now: float) -> Situation:
        """All of the past and present, and nothing of the future."""
        begun = LinkWindows._make(column[self._incidents.start <= now] for column in self._incidents)
        incidents = begun._replace(end=np.where(begun.end > now, np.inf, begun.end))
        return Situation(incidents, self.simulation.departure, self.simulation.plans)

    def follow(self, advice: Plans) -> None:
        """Take up new departures that are still ahead, and new routes that agree with what is driven."""
        simulation = self.simulation
        plans, ahead, at = simulation.plans, np.isnan(simulation.departure), simulation.position
        driven = np.where(ahead, 0, np.diff(plans.route_first))
        on_road = simulation.activity[at >= 0]
        driven[on_road] = at[at >= 0] - plans.route_first[on_road] + 1
        legs = [
            leg
            for leg in changed_legs(plans, advice)
            if np.array_equal(plans.route(leg)[: driven[leg]], advice.route(leg)[: driven[leg]])
            and driven[leg] < len(plans.route(leg))
            and _allowed(simulation.scenario.network, advice.route(leg).tolist())
        ]
        if legs:
            routes = [advice.route(leg) for leg in legs]
            plans = with_routes(plans, np.array(legs), np.array([*map(len, routes)]), np.concatenate(routes))
        simulation.revise(
            plans._replace(
                end_time=np.where(ahead, advice.end_time, plans.end_time),
                duration=np.where(ahead, advice.duration, plans.duration),
            )
        )


def changed_legs(plans: Plans, other: Plans) -> np.ndarray:
    """The legs whose routes differ."""
    lengths = np.diff(plans.route_first)
    changed = lengths != np.diff(other.route_first)
    alike = np.where(changed, 0, lengths)
    mine, theirs = (gather_routes(each.route_links, each.route_first[:-1], alike) for each in (plans, other))
    changed[np.searchsorted(mine[0], np.flatnonzero(mine[1] != theirs[1]), side="right") - 1] = True
    return np.flatnonzero(changed)


def _allowed(network: Network, route: list[int]) -> bool:
    """A search from the middle of a route cannot know of a banned sequence that began before."""
    banned = [turn for turn in network.banned_turns if len(turn) > 2 and turn[0] in route]
    return not any(tuple(route[at : at + len(turn)]) == turn for turn in banned for at in range(len(route)))

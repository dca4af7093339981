"""A city's day as a Gymnasium environment, for learning when to send travellers off and by which route.

    env = gymnasium.make("kineplan.traffic.baselines.environment:kineplan/City-v0", scenario="synthtown")

People with the same day form a cohort. Each trip of each cohort has a few routes: those of the token network.

The agent does not address single persons. In each step it says what share of those who wait for a trip leave
by each route. The environment picks them at random, runs the queue simulator for that step, and shows the
agent where the probe cars are.
"""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from kineplan.errors import InputError, KineplanError
from kineplan.outputs import StrPath
from kineplan.traffic.base.arrays import Floats, Offsets, gather, offsets
from kineplan.traffic.loading import load
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.simulation.simulator import Simulation
from kineplan.traffic.tokens import token_network

Observation = dict[str, np.ndarray]
MINUTES_SEEN = 60
"""How far back an observation goes."""


class CityEnv(gymnasium.Env[Observation, np.ndarray]):
    """An episode is one day in the queue simulator, in steps of `step` minutes.

    Observation: `time`, as a share of the day; and `probes`, by minute of the last hour (the latest last) and
    watched link, the probe cars on that link as a share of all probes.

    Action: by trip and route, the share of those who wait for that trip who leave by that route within this
    step. A row that adds up to more than 1 is scaled down. Who still waits at the end of the day leaves then.

    Reward: the mean score, in the last step. That step's `info` has the `Day` as `day`, with each person's
    score, and by activity the step in which it was left (`steps`) and the route taken (`routes`), or -1.

    Args:
        scenario: A scenario, or what `load` takes. It must fit a token network.
        step: The whole minutes between two actions, from 1 to 60.
        probe_share: The share of persons whose cars are counted.
        watched: On how many links, at most, they are counted.
    """

    def __init__(
        self,
        scenario: Scenario | StrPath = "synthtown",
        *,
        step: int = 10,
        probe_share: float = 0.1,
        watched: int = 32,
    ):
        if not (step in range(1, MINUTES_SEEN + 1) and 0 < probe_share <= 1 and watched >= 1):
            raise InputError(
                "The environment needs a step of 1 to 60 whole minutes, a probe_share above 0 and at most 1, "
                "and at least one watched link."
            )
        self.scenario = load(scenario)
        network = token_network(self.scenario)
        settings = self.scenario.settings
        self.trips = network.trips
        """Each has `origins`, the activities that it leaves, and `routes`, tuples of link numbers."""
        self.times = np.arange(max(0, settings.start_time), min(network.until, settings.end_time), 60 * step)
        """When each step begins."""
        if not len(self.times):
            raise InputError(f"The day of {self.scenario.name} ends before it starts.")
        routes = [route for trip in self.trips for route in trip.routes]
        self._route_links = np.array([link for route in routes for link in route], np.int32)
        self._route_first = offsets(np.array([len(route) for route in routes]))
        self._trip_first = offsets(np.array([len(trip.routes) for trip in self.trips]))
        used = np.unique(self._route_links)
        self.watched = np.sort(
            used[np.argsort(self.scenario.network.capacity[used], kind="stable")[:watched]]
        )
        """The links on which probes are counted: of those on some route, the narrowest."""
        self._column = np.full(len(self.scenario.network.link_ids), len(self.watched))
        self._column[self.watched] = np.arange(len(self.watched))
        self._minutes = int(step)
        self._probe_count = int(np.ceil(probe_share * len(self.scenario.population)))
        self.observation_space: spaces.Space[Any] = spaces.Dict(
            time=spaces.Box(0, 1, (1,)), probes=spaces.Box(0, 1, (MINUTES_SEEN, len(self.watched)))
        )
        self.most_routes = max(len(trip.routes) for trip in self.trips)
        self.action_space = spaces.Box(0, 1, (len(self.trips), self.most_routes))
        self._step = len(self.times)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start a day, with new probes.

        Args:
            seed: For this day and those that follow.
            options: Not used. Gymnasium's interface has it.
        """
        super().reset(seed=seed)
        people = self.scenario.population
        given = self.scenario.plans
        origins = np.concatenate([trip.origins for trip in self.trips])
        unsent = np.isin(np.arange(len(people.kind)), origins)  # Nobody leaves until she is sent.
        plans = replace(
            given,
            end_time=np.where(unsent, np.nan, given.end_time),
            duration=np.where(unsent, np.nan, given.duration),
        )
        self._simulation = Simulation(self.scenario, plans, seed=int(self.np_random.integers(2**31)))
        self._probes = self.np_random.choice(len(people), self._probe_count, replace=False)
        self._probe_history = np.zeros((MINUTES_SEEN, len(self.watched)), np.float32)
        self._steps = np.full(len(people.kind), -1)
        self._routes = np.full(len(people.kind), -1)
        self._step = 0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Send travellers off, and run one step.

        Args:
            action: By trip and route, the share of those waiting who leave.
        """
        if self._step == len(self.times):
            raise KineplanError("No day is under way. Call reset first.")
        shares = np.asarray(action, float)
        if shares.shape != self.action_space.shape or not ((shares >= 0) & (shares <= 1)).all():
            raise InputError(
                f"An action is an array of shares from 0 to 1, of shape {self.action_space.shape}."
            )
        self._dispatch(shares)
        self._simulate_step()
        self._step += 1
        if self._step < len(self.times):
            return self._observe(), 0.0, False, False, {}
        plans = self._simulation.plans
        end_time = plans.end_time.copy()
        for trip in self.trips:
            end_time[trip.origins[self._steps[trip.origins] < 0]] = self._simulation.now
        self._simulation.revise(replace(plans, end_time=end_time))
        day = self._simulation.finish()
        info = {"day": day, "steps": self._steps, "routes": self._routes}
        return self._observe(), day.mean_score, True, False, info

    def _observe(self) -> Observation:
        return {
            "time": np.array([self._step / len(self.times)], np.float32),
            "probes": self._probe_history.copy(),
        }

    def _dispatch(self, shares: Floats) -> None:
        """Give those who leave in this step their routes, and departure times spread over the step."""
        plans = self._simulation.plans
        activity = self._simulation.activity
        person = self.scenario.population.person
        leaving = []
        legs = []
        routes = []
        for number, trip in enumerate(self.trips):
            waits = (self._steps[trip.origins] < 0) & (activity[person[trip.origins]] == trip.origins)
            members, route = self._choose_leavers(np.flatnonzero(waits), shares[number, : len(trip.routes)])
            origins = trip.origins[members]
            leaving.append(origins)
            self._steps[origins] = self._step
            self._routes[origins] = route
            if len(trip.legs):
                legs.append(trip.legs[members])
                routes.append(self._trip_first[number] + route)
        origins = np.concatenate(leaving)
        if not len(origins):
            return
        end_time = plans.end_time.copy()
        end_time[origins] = self.times[self._step] + self.np_random.integers(
            60 * self._minutes, size=len(origins)
        )
        if legs:
            route = np.concatenate(routes)
            lengths = np.diff(self._route_first)[route]
            links = gather(self._route_links, self._route_first[route], lengths)[1]
            plans = plans.with_routes(np.concatenate(legs), lengths, links)
        self._simulation.revise(replace(plans, end_time=end_time))

    def _choose_leavers(self, waiting: Offsets, shares: Floats) -> tuple[Offsets, Offsets]:
        """Who leaves and by which route: random persons, in numbers within one of the shares."""
        edges = len(waiting) * np.cumsum(shares) / max(1, shares.sum())
        counts = np.diff(np.minimum(edges + self.np_random.random(), len(waiting)).astype(int), prepend=0)
        route = np.repeat(np.arange(len(shares)), counts)
        if not len(route):
            return waiting[:0], route
        return self.np_random.choice(waiting, len(route), replace=False), route

    def _simulate_step(self) -> None:
        """Run the simulator minute by minute, and count the probes after each."""
        self._probe_history = np.roll(self._probe_history, -self._minutes, axis=0)
        for minute in range(self._minutes):
            self._simulation.advance(self.times[self._step] + 60 * (minute + 1))
            at = self._simulation.position[self._probes]
            links = self._simulation.plans.legs.route_links[at[at >= 0]]
            # The last column gathers the links that are not watched.
            counts = np.bincount(self._column[links], minlength=len(self.watched) + 1)
            self._probe_history[minute - self._minutes] = counts[:-1] / len(self._probes)


gymnasium.register("kineplan/City-v0", entry_point=f"{__name__}:CityEnv")

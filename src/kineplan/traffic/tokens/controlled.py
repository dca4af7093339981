"""The paper's controlled model of traffic: the token network.

People with the same day form a cohort, and each of its trips has a few routes. Each route has a token, a
control species. A person who waits for a trip leaves when she meets a token, and takes that token's route:

    at the origin + token → on the route      equation 19
    0 → token                                  at a rate by time of day: the control
    token → 0
    token + vehicle → vehicle                  for a vehicle on the route's tightest link
    token + vehicle → next route's token + vehicle

The last two are feedback: a busy route loses its tokens. A vehicle leaves a link at the rate 1 / (free-flow
time), until the link's vehicles together reach its flow capacity. Queues take no room.

`TokenNetwork.optimize` searches for the rates at which tokens are made. `TokenNetwork.plans` turns those into
departure times and routes for the queue simulator.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kineplan import kinetics
from kineplan.errors import InputError
from kineplan.kinetics import Control, Model, Policy, Schedule
from kineplan.traffic.base.arrays import Floats, Indices
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.tokens.builder import TokenBuilder
from kineplan.traffic.tokens.cohorts import Trip


class Outcome(NamedTuple):
    """Means over runs of the token model, for the trips to an activity that has a latest start."""

    trip_to_work_min: float
    on_time_ratio: float
    route_shares: list[Floats]
    """For each of `TokenNetwork.trips`."""


@dataclass(frozen=True, eq=False, repr=False)
class TokenNetwork:
    """The model, whose token rates start as the scenario's plans, and the problem to solve on it."""

    scenario: Scenario
    model: Model
    controls: list[Control]
    reward: dict[str, Schedule]
    """By species, the utils a second that each of its members earns."""
    until: float
    """The end of the day."""
    trips: list[Trip]
    link: Indices
    """The link that each species is on; −1 for tokens and for people who are not driving."""

    def __repr__(self) -> str:
        return f"<TokenNetwork of {self.scenario.name!r}: {self.model}>"

    def optimize(self, *, runs: int = 64, **options: Any) -> Policy:
        """Search for the best token rates, by the paper's Algorithm 2.

        Args:
            runs: The days that the model runs in each epoch.
            **options: Those of `kinetics.optimize`.
        """
        steps = options.pop("steps", round(self.until / 300))
        return kinetics.optimize(
            self.model, self.controls, self.reward, self.until, runs=runs, steps=steps, **options
        )

    def outcome(self, model: Model | None = None, *, runs: int = 32, seed: int = 0) -> Outcome:
        """What happens in the token model.

        Args:
            model: This network with other rates, such as a policy's. By default `self.model`.
            runs: How many days to average.
            seed: The same seed gives the same result.
        """
        times, reactions = self._events(model, runs, seed)
        column = self.model.structure.column
        change = self.model.stoichiometry
        commutes = [trip for trip in self.trips if trip.due < self.until]
        people = runs * sum(len(trip.origins) for trip in commutes) or np.nan
        seconds = 0.0
        on_time = 0.0
        for trip in commutes:
            # By reaction: the change in the people who are under way, and in those who have arrived.
            joins = change[:, [column[name] for name in trip.under_way]].sum(axis=1)
            arrives = change[:, [column[name] for name in trip.arrived]].sum(axis=1)
            seconds += joins[reactions] @ (self.until - times)
            on_time += arrives[reactions] @ (times <= trip.due)
        fired = np.bincount(reactions, minlength=len(self.model.reactions))
        shares = [fired[trip.departures] / max(1, fired[trip.departures].sum()) for trip in self.trips]
        return Outcome(float(seconds / people / 60), float(on_time / people), shares)

    def _events(self, model: Model | None, runs: int, seed: int, **engine: Any) -> tuple[Floats, np.ndarray]:
        """The time and the reaction of every event in so many runs."""
        paths = kinetics.trajectories(model or self.model, self.until, runs=runs, seed=seed, **engine)
        times = np.concatenate([p.times for p in paths])
        reactions = np.concatenate([p.reactions for p in paths])
        return times[reactions >= 0], reactions[reactions >= 0]

    def plans(self, model: Model | None = None, *, runs: int = 8, seed: int = 0, **engine: Any) -> Plans:
        """Each person's departure times and routes, for the queue simulator.

        The departures of all runs are pooled and thinned evenly. Who left first as given still does.

        Args:
            model: This network with other rates, such as a policy's. By default `self.model`.
            runs: How many days to pool.
            seed: The same seed gives the same result.
            **engine: The `threads` and `progress` of `kinetics.simulate`.
        """
        times, reactions = self._events(model, runs, seed, **engine)
        given = self.scenario.plans
        end_time = given.end_time.copy()
        duration = given.duration.copy()
        routes: list[Any] = [given.legs.route(leg) for leg in range(len(given.legs))]
        for trip in self.trips:
            pool = np.flatnonzero(np.isin(reactions, trip.departures))
            if not len(pool):
                continue
            pool = pool[np.lexsort((times[pool], reactions[pool]))]  # By route, then by time.
            members = len(trip.origins)
            kept = pool[((np.arange(members) + 0.5) * len(pool) / members).astype(int)]
            kept = kept[np.argsort(times[kept], kind="stable")]
            end_time[trip.origins] = np.rint(times[kept])
            duration[trip.origins] = np.nan
            chosen_routes = np.searchsorted(trip.departures, reactions[kept])
            for leg, route in zip(trip.legs, chosen_routes, strict=False):
                routes[leg] = np.array(trip.routes[route], np.int32)
        driven = np.flatnonzero(given.legs.driven)
        lengths = np.array([len(route) for route in routes])[driven]
        return Plans(end_time, duration, given.legs.with_routes(driven, lengths, np.concatenate(routes)))


def token_network(scenario: Scenario, *, routes: int = 12, step: float = 900.0) -> TokenNetwork:
    """Build the token network of a scenario.

    A person earns the scenario's `performing` at an open activity, and its travel rate under way. An activity
    between two trips is expected from its latest start (or else its planned one) for its typical duration (or
    else its planned one); who is not there then also earns `late_arrival`.

    Args:
        scenario: Its plans give the first token rates, and its scoring the reward.
        routes: The most routes that a trip has.
        step: The seconds for which a token rate is constant.
    """
    if routes < 1 or not 60 <= step < np.inf:
        raise InputError("A token network needs at least one route a trip, and a step of 60 seconds or more.")
    built = TokenBuilder(scenario, routes, step)
    model = Model(built.definition)
    link_of = {name: link for link, names in built.on_link.items() for name in names}
    links = np.array([link_of.get(name, -1) for name in model.species], np.int32)
    return TokenNetwork(
        scenario=scenario,
        model=model,
        controls=built.controls,
        reward=built.reward,
        until=built.until,
        trips=built.trips,
        link=links,
    )

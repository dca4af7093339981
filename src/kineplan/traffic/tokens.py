"""A scenario as a stochastic kinetic model: vehicles by location are its species, and moves its events.

`token_network` is the paper's controlled model. People with the same day form a cohort, and each of its
trips has a few routes. Each route has a token, a control species:

    at the origin + token → on the route      equation 19
    0 → token                                  at a rate by time of day: the control
    token → 0
    token + vehicle → vehicle                  for a vehicle on the route's tightest link
    token + vehicle → next route's token + vehicle

A vehicle leaves a link at the rate 1 / (free-flow time), until the link's vehicles together reach its flow
capacity. Queues take no room. `fitted_network` is the uncontrolled model, for a city of any size: it takes
the moves of simulated days, at the rates that they had. Times are seconds in both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from kineplan import kinetics
from kineplan.errors import InputError
from kineplan.kinetics import Control, Model, Policy, Schedule
from kineplan.kinetics.simulation.runner import check_size
from kineplan.traffic.day import Day
from kineplan.traffic.routing import offsets
from kineplan.traffic.scenario import Floats, Indices, Plans, Scenario
from kineplan.traffic.token_builder import TokenBuilder, Trip

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["FittedNetwork", "Outcome", "TokenNetwork", "fitted_network", "token_network"]


class Outcome(NamedTuple):
    """Means over runs of the token model, for the trips to an activity that has a latest start."""

    trip_to_work_min: float
    on_time_ratio: float
    route_shares: list[Floats]  # For each of `TokenNetwork.trips`.


@dataclass(frozen=True, eq=False, repr=False)
class TokenNetwork:
    """The model, whose token rates start as the scenario's plans, and the problem to solve on it."""

    scenario: Scenario
    model: Model
    controls: list[Control]
    reward: dict[str, Schedule]  # Utils a second for each vehicle.
    until: float
    trips: list[Trip]
    link: Indices  # That each species is on; −1 for tokens and for people who are not driving.

    def __repr__(self) -> str:
        return f"<TokenNetwork of {self.scenario.name!r}: {self.model}>"

    def optimize(self, *, runs: int = 64, **options: Any) -> Policy:
        """Algorithm 2 on the token rates. The options are those of `kinetics.optimize`."""
        steps = options.pop("steps", round(self.until / 300))
        return kinetics.optimize(
            self.model, self.controls, self.reward, self.until, runs=runs, steps=steps, **options
        )

    def outcome(self, model: Model | None = None, *, runs: int = 32, seed: int = 0) -> Outcome:
        """What happens under the rates of `model`, such as a policy's."""
        times, reactions = self._events(model, runs, seed)
        column, change = self.model.structure.column, self.model.stoichiometry
        commutes = [trip for trip in self.trips if trip.due < self.until]
        people, seconds, on_time = runs * sum(len(trip.origins) for trip in commutes) or np.nan, 0.0, 0.0
        for trip in commutes:
            joins, arrives = (
                change[:, [column[s] for s in part]].sum(axis=1) for part in (trip.under_way, trip.arrived)
            )
            seconds += joins[reactions] @ (self.until - times)
            on_time += arrives[reactions] @ (times <= trip.due)
        fired = np.bincount(reactions, minlength=len(self.model.reactions))
        shares = [fired[trip.departures] / max(1, fired[trip.departures].sum()) for trip in self.trips]
        return Outcome(float(seconds / people / 60), float(on_time / people), shares)

    def _events(self, model: Model | None, runs: int, seed: int, **engine: Any) -> tuple[Floats, np.ndarray]:
        paths = kinetics.trajectories(model or self.model, self.until, runs=runs, seed=seed, **engine)
        times, reactions = (
            np.concatenate([p.times for p in paths]),
            np.concatenate([p.reactions for p in paths]),
        )
        return times[reactions >= 0], reactions[reactions >= 0]

    def plans(self, model: Model | None = None, *, runs: int = 8, seed: int = 0, **engine: Any) -> Plans:
        """Each person's departure times and routes under the rates of `model`, for the queue simulator.

        The departures of `runs` runs are pooled and thinned evenly. Who left first as given still does.
        `engine` takes the `threads` and `progress` of `kinetics.simulate`.
        """
        (times, reactions), given = self._events(model, runs, seed, **engine), self.scenario.plans
        end_time, duration = given.end_time.copy(), given.duration.copy()
        routes: list[Any] = np.split(given.route_links, given.route_first[1:-1])
        for trip in self.trips:
            pool = np.flatnonzero(np.isin(reactions, trip.departures))
            if len(pool):
                pool = pool[np.lexsort((times[pool], reactions[pool]))]
                kept = pool[
                    ((np.arange(len(trip.origins)) + 0.5) * len(pool) / len(trip.origins)).astype(int)
                ]
                kept = kept[np.argsort(times[kept], kind="stable")]
                end_time[trip.origins], duration[trip.origins] = np.rint(times[kept]), np.nan
                for leg, route in zip(
                    trip.legs, np.searchsorted(trip.departures, reactions[kept]), strict=False
                ):
                    routes[leg] = np.array(trip.routes[route], np.int32)
        return Plans(end_time, duration, offsets(np.array([len(r) for r in routes])), np.concatenate(routes))


def token_network(scenario: Scenario, *, routes: int = 12, step: float = 900.0) -> TokenNetwork:
    """The token network, with up to `routes` routes for each trip and token rates for every `step` seconds.

    A person earns the scenario's `performing` at an open activity, and its travel rate under way. An activity
    between two trips is expected from its latest start (or else its planned one) for its typical duration (or
    else its planned one); who is not there then also earns `late_arrival`.
    """
    if routes < 1 or not 60 <= step < np.inf:
        raise InputError("A token network needs at least one route a trip, and a step of 60 seconds or more.")
    built = TokenBuilder(scenario, routes, step)
    model, link_of = (
        Model(built.definition),
        {s: link for link, names in built.on_link.items() for s in names},
    )
    links = np.array([link_of.get(name, -1) for name in model.species], np.int32)
    return TokenNetwork(scenario, model, built.controls, built.reward, built.until, built.trips, links)


@dataclass(frozen=True, eq=False, repr=False)
class FittedNetwork:
    """Reaction v of `model` moves one person from species `source[v]` to species `target[v]`."""

    scenario: Scenario
    model: Model
    link: Indices  # Of each species.
    driving: np.ndarray  # Whether a species is of vehicles on its link, and not of people who stay there.
    source: np.ndarray
    target: np.ndarray

    def __repr__(self) -> str:
        return f"<FittedNetwork of {self.scenario.name!r}: {self.model}>"

    def table(self) -> "pd.DataFrame":
        """Each rate above zero, per person and second, with the `time` from which it holds."""
        import pandas as pd

        rates, names = self.model.parameters["rates"], np.array(self.model.species, object)
        step, move = np.nonzero(rates.values)
        ends = {"from": names[self.source[move]], "to": names[self.target[move]]}
        return pd.DataFrame({"time": rates.times[step], **ends, "rate": rates.values[step, move]})


def fitted_network(days: Day | Sequence[Day], *, step: float = 900.0, stages: int = 1) -> FittedNetwork:
    """The moves of some days of one scenario, at rates for every `step` seconds: events ÷ exposure.

    Exponential stays smear a platoon. To keep it sharper, a link is cut into up to `stages` species, each at
    least half a minute long.
    """
    days = [days] if isinstance(days, Day) else days
    if not (len(days) and stages >= 1 and 1 <= step < np.inf):
        raise InputError("Fitting rates needs a day, at least one stage, and a step of a second or more.")
    place, began, first = map(np.concatenate, zip(*(_stays(day, stages) for day in days), strict=True))
    places, species = np.unique(place, return_inverse=True)
    left = np.flatnonzero(~first[1:])  # The stays that end in a move.
    moves, move = np.unique(species[left] * len(places) + species[left + 1], return_inverse=True)
    if not len(moves):
        raise InputError(f"Nobody in {days[0].scenario.name} travels.")
    (source, target), (link, stage) = np.divmod(moves, len(places)), np.divmod(places, stages + 1)
    times = step * np.arange(began.max() // step + 1)
    check_size(4 * len(times) * len(moves), "Use a longer step, or fewer stages.")
    ended = np.full(len(began), times[-1] + step)
    ended[left] = began[left + 1]
    exposure = _time_after(began, species, times, step) - _time_after(ended, species, times, step)
    events = np.zeros((len(times), len(moves)))
    np.add.at(events, ((ended[left] // step).astype(int), move), 1)
    # On the road, each step borrows one passage of the whole day's kind, so that no vehicle is stranded.
    passages = np.maximum(1, np.bincount(species[left], minlength=len(places)))
    borrowed = (stage > 0) / passages
    exposure = np.maximum(1, exposure + borrowed * exposure.sum(axis=0))
    rates = (events + borrowed[source] * events.sum(axis=0)) / exposure[:, source]
    ids, unit = days[0].scenario.network.link_ids, sparse.eye_array(len(places), format="csr")
    names = [f"{f'stage {k} of' if k else 'at'} link {ids[i]}" for i, k in zip(link, stage, strict=True)]
    initial = np.bincount(species[first], minlength=len(places)) // len(days)
    model = Model.from_arrays(unit[source], unit[target], Schedule(times, rates), initial, species=names)
    return FittedNetwork(days[0].scenario, model, link.astype(np.int32), stage > 0, source, target)


def _stays(day: Day, stages: int) -> tuple[np.ndarray, Floats, np.ndarray]:
    """Everyone's stays in order: where (link and stage), since when, and whether it is a person's first."""
    people, plans = day.scenario.population, day.plans
    leg = np.repeat(np.arange(len(people.link)), np.diff(plans.route_first))
    starts = np.arange(len(leg)) == plans.route_first[leg]
    left = np.where(day.left < 0, np.nan, day.left)
    entered = np.where(starts, day.departure[leg], np.roll(left, 1))
    # A car starts at the end of its first link, in the last stage.
    whole = np.clip(day.scenario.network.drive_seconds[plans.route_links] // 30, 1, stages)
    parts = np.where(starts, 1, whole)
    passage = np.repeat(np.arange(len(leg)), parts)
    part = np.arange(len(passage)) - offsets(parts)[passage]
    since = entered[passage] + np.where(part > 0, (left - entered)[passage] * part / parts[passage], 0)
    on_road = plans.route_links[passage].astype(int) * (stages + 1) + (whole - parts + 1)[passage] + part
    first = np.arange(len(people.link)) == people.first[people.person]
    order = np.argsort(np.append(np.arange(len(first)), leg[passage]), kind="stable")
    began = np.append(np.where(first, 0, day.arrival), since)
    order = order[~np.isnan(began[order])]
    place = np.append(people.link.astype(int) * (stages + 1), on_road)
    return place[order], began[order], np.append(first, np.zeros(len(passage), bool))[order]


def _time_after(moments: Floats, species: np.ndarray, times: Floats, step: float) -> Floats:
    """Steps × species: how much of each step lies after each of `moments`, summed."""
    at, shape = (moments // step).astype(int), (len(times) + 1, species.max() + 1)
    count, before = (
        np.bincount(at * shape[1] + species, weights, shape[0] * shape[1]).reshape(shape)
        for weights in (None, moments - at * step)
    )
    return (count.cumsum(axis=0) * step - before)[:-1]

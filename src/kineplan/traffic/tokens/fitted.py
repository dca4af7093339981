"""A kinetic model without control, fitted to simulated days.

A species is the people at one place: at an activity on a link, or driving on one stage of a link. A stay is
one person's time in one species, and a move takes her to the next. Each kind of move that occurs becomes a
reaction. Its rate in each step of time is the maximum-likelihood one for exponential stays:

    rate = events ÷ exposure

The events are the moves of that kind, and the exposure is the person-seconds spent in the species that they
leave. Exponential stays smear a platoon. Cutting a link into several stages in a row keeps it sharper.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from kineplan.errors import InputError
from kineplan.kinetics import Model, Schedule
from kineplan.kinetics.simulation.runner import check_size
from kineplan.traffic.base.arrays import Floats, Indices, offsets, owners
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.simulation.day import Day

if TYPE_CHECKING:
    import pandas as pd

SHORTEST_STAGE = 30
"""No link is cut into stages that take fewer seconds than this to drive."""


@dataclass(frozen=True, eq=False, repr=False)
class FittedNetwork:
    """Reaction v of `model` moves one person from species `source[v]` to species `target[v]`."""

    scenario: Scenario
    model: Model
    link: Indices
    """Of each species."""
    driving: np.ndarray
    """Whether a species is of vehicles on its link, and not of people who stay there."""
    source: np.ndarray
    target: np.ndarray

    def __repr__(self) -> str:
        return f"<FittedNetwork of {self.scenario.name!r}: {self.model}>"

    def table(self) -> "pd.DataFrame":
        """Each rate above zero, per person and second, with the `time` from which it holds."""
        import pandas as pd

        rates = self.model.parameters["rates"]
        names = np.array(self.model.species, object)
        step, move = np.nonzero(rates.values)
        ends = {"from": names[self.source[move]], "to": names[self.target[move]]}
        return pd.DataFrame({"time": rates.times[step], **ends, "rate": rates.values[step, move]})


def fitted_network(days: Day | Sequence[Day], *, step: float = 900.0, stages: int = 1) -> FittedNetwork:
    """The moves of some days as reactions, at the rates that they had.

    Args:
        days: One or more simulated days of one scenario.
        step: The seconds for which a rate is constant.
        stages: The most species into which a link is cut.
    """
    days = [days] if isinstance(days, Day) else days
    if not (len(days) and stages >= 1 and 1 <= step < np.inf):
        raise InputError("Fitting rates needs a day, at least one stage, and a step of a second or more.")
    stays = [_stays(day, stages) for day in days]
    place, began, first = (np.concatenate(column) for column in zip(*stays, strict=True))
    places, species = np.unique(place, return_inverse=True)
    left = np.flatnonzero(~first[1:])  # The stays that end in a move.
    moves, move = np.unique(species[left] * len(places) + species[left + 1], return_inverse=True)
    if not len(moves):
        raise InputError(f"Nobody in {days[0].scenario.name} travels.")
    source, target = np.divmod(moves, len(places))
    link, stage = np.divmod(places, stages + 1)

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

    ids = days[0].scenario.network.link_ids
    unit = sparse.eye_array(len(places), format="csr")
    names = [
        f"stage {number} of link {ids[on]}" if number else f"at link {ids[on]}"
        for on, number in zip(link, stage, strict=True)
    ]
    initial = np.bincount(species[first], minlength=len(places)) // len(days)
    model = Model.from_arrays(unit[source], unit[target], Schedule(times, rates), initial, species=names)
    return FittedNetwork(
        scenario=days[0].scenario,
        model=model,
        link=link.astype(np.int32),
        driving=stage > 0,
        source=source,
        target=target,
    )


def _stays(day: Day, stages: int) -> tuple[np.ndarray, Floats, np.ndarray]:
    """Everyone's stays in order: where, since when, and whether it is a person's first.

    A place is coded as link × (stages + 1) + stage. Stage 0 is an activity.
    """
    people = day.scenario.population
    legs = day.plans.legs
    passages = day.passages.table()
    # A car starts at the end of its first link, in the last stage.
    link_stages = np.clip(day.scenario.network.drive_seconds[passages["link"]] // SHORTEST_STAGE, 1, stages)
    stages_driven = np.where(passages["is_first"], 1, link_stages)
    first = offsets(stages_driven)
    passage = owners(first)
    stage = np.arange(len(passage)) - first[passage]
    seconds = passages["left"] - passages["entered"]
    since = passages["entered"][passage] + np.where(
        stage > 0, seconds[passage] * stage / stages_driven[passage], 0
    )
    on_road = (
        passages["link"][passage].astype(int) * (stages + 1)
        + (link_stages - stages_driven + 1)[passage]
        + stage
    )
    # A person's first stay comes before her first leg. After a leg's stays on the road comes one at its end.
    starts = people.first[:-1][np.diff(people.first) > 0]
    position = np.concatenate(
        [3 * legs.first[starts] - 1, 3 * passages["leg"][passage], 3 * np.arange(len(legs)) + 1]
    )
    place = np.concatenate(
        [people.link[starts].astype(int) * (stages + 1), on_road, legs.end_link.astype(int) * (stages + 1)]
    )
    began = np.concatenate([np.zeros(len(starts)), since, day.leg_arrival])
    order = np.argsort(position, kind="stable")
    order = order[~np.isnan(began[order])]
    return place[order], began[order], order < len(starts)


def _time_after(moments: Floats, species: np.ndarray, times: Floats, step: float) -> Floats:
    """Steps × species: how much of each step lies after each of `moments`, summed."""
    at = (moments // step).astype(int)
    shape = (len(times) + 1, species.max() + 1)
    cell = at * shape[1] + species
    cells = shape[0] * shape[1]
    count = np.bincount(cell, minlength=cells).reshape(shape)
    before = np.bincount(cell, moments - at * step, cells).reshape(shape)
    return (count.cumsum(axis=0) * step - before)[:-1]

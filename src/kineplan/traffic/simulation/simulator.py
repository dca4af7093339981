"""One day in the queue model, which can pause, take new plans, and resume."""

import numpy as np

from kineplan.errors import InputError, KineplanError
from kineplan.outputs import StrPath
from kineplan.parallel import stop_if_cancelled
from kineplan.traffic.base import heap
from kineplan.traffic.base.arrays import Floats, Indices, Offsets, Records
from kineplan.traffic.base.frozen import frozen
from kineplan.traffic.loading import load
from kineplan.traffic.model.checks import checked_plans
from kineplan.traffic.model.plans import Plans
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.times import deadlines, stage_deadlines
from kineplan.traffic.model.windows import NEVER
from kineplan.traffic.scoring.rules import scoring_rules
from kineplan.traffic.scoring.tolls import leg_tolls
from kineplan.traffic.scoring.utility import score_persons
from kineplan.traffic.simulation import queues
from kineplan.traffic.simulation.day import Day
from kineplan.traffic.simulation.morning import morning, with_more_holes
from kineplan.traffic.simulation.revision import with_legs
from kineplan.traffic.simulation.state import ACTIVITY_ENDS, NONE, TELEPORT_ENDS

OFF_SCHEDULE_MINUTES = 5.0
"""The usual jitter (s.d.): plans are tested under it, and by default made to withstand it."""
LONGEST_DAY = 100 * 86400
"""Where no end time is set, those still under way after this many seconds count as stuck."""


def simulate(
    scenario: Scenario | StrPath = "synthtown",
    plans: Plans | None = None,
    *,
    jitter: float = 0,
    seed: int = 0,
) -> Day:
    """Run one day.

    Args:
        scenario: A scenario, or what `load` takes.
        plans: Plans of that scenario, such as a result's. By default, its own.
        jitter: The standard deviation, in minutes, of Gaussian noise on every activity's end.
        seed: It decides that noise, and which car goes first where roads merge.
    """
    return Simulation(load(scenario), plans, seed=seed, jitter=jitter).finish()


class Simulation:
    """A day under way. The arguments are those of `simulate`."""

    def __init__(self, scenario: Scenario, plans: Plans | None = None, *, seed: int = 0, jitter: float = 0):
        if not 0 <= jitter < np.inf:
            raise InputError(f"jitter must be zero or more minutes, not {jitter}.")
        if seed < 0:
            raise InputError(f"seed must be zero or more, not {seed}.")
        self.scenario = scenario
        self.seed = seed
        self.plans = checked_plans(scenario, plans)
        random = np.random.default_rng(seed)
        merge_seed = int(random.integers(2**62))
        self._noise = np.rint(random.normal(0, 60 * jitter, len(self.plans.end_time))) if jitter else 0.0
        self._state = morning(scenario, self.plans, self._noise, merge_seed)
        self._day: Day | None = None
        self._fill_agenda()

    @property
    def now(self) -> int:
        """The next second to run."""
        return int(self._state.clock["now"][0])

    @property
    def activity(self) -> Indices:
        """The activity that each person is at, or has left."""
        return self._state.activity.copy()

    @property
    def leg(self) -> Indices:
        """The leg that each person is on, or else her next."""
        return self._persons["leg"].copy()

    @property
    def position(self) -> Offsets:
        """Where each person's car is in `plans.legs.route_links`; -1 if she is not driving."""
        return self._persons["at"].copy()

    @property
    def departure(self) -> Floats:
        """When each activity ended; NaN if it has not."""
        return self._state.times.departure.copy()

    @property
    def leg_departure(self) -> Floats:
        """When each leg began; NaN if it has not."""
        return self._state.times.leg_departure.copy()

    def advance(self, until: float) -> None:
        """Run the seconds before `until`."""
        stop_if_cancelled()
        stop = int(min(until, self.scenario.settings.end_time + 1, LONGEST_DAY))
        while self._day is None and not queues.advance(self._state, stop):
            self._state = with_more_holes(self._state)

    def revise(self, plans: Plans) -> None:
        """Follow `plans` from now on.

        Args:
            plans: A trip that has not begun may have any legs. One that has keeps its legs, and a route must
                go on from what is driven of it.
        """
        if self._day is not None:
            raise KineplanError("The day is over, so its plans cannot be revised.")
        state = self._state
        if checked_plans(self.scenario, plans).legs is not self.plans.legs:
            state = with_legs(self.scenario, state, self.plans.legs, plans.legs)
        ends = deadlines(self.scenario, plans, self._noise)
        self._state = state._replace(ends=ends, stage_ends=stage_deadlines(self.scenario, plans))
        self.plans = plans
        self._fill_agenda()

    def finish(self) -> Day:
        """Run to the end of the day, and score it."""
        self.advance(np.inf)
        self._day = self._day or self._scored_day()
        return self._day

    @property
    def _persons(self) -> Records:
        return self._state.agents[: len(self.scenario.population)]

    def _riders(self) -> Indices:
        """The persons who wait at a stop, or are on board."""
        state = self._state
        legs = self.plans.legs
        under_way = ~np.isnan(state.times.leg_departure) & np.isnan(state.times.leg_arrival)
        riding = under_way & legs.ridden & self.scenario.settings.drives_transit
        return self.scenario.population.person[legs.origin[riding]]

    def _scored_day(self) -> Day:
        state = self._state
        rules = scoring_rules(self.scenario)
        times = frozen(state.times)
        passages = frozen(state.passages)
        transit = frozen(state.transit.record._replace(passages=frozen(state.transit.record.passages)))
        cut_off = self._persons["at"] != NONE
        cut_off[self._riders()] = True
        cut_off[state.by_rank[heap.items_in(state.agenda)]] = True
        stuck = np.where(cut_off & np.isnan(state.stuck), self.now - 1, state.stuck)
        person = self.scenario.population.person[self.plans.legs.origin]
        paid = np.bincount(person, leg_tolls(self.scenario, passages, person), len(stuck)).astype(float)
        score = score_persons(self.scenario, self.plans.legs, times, ~np.isnan(stuck), transit.boarded)
        return Day(
            scenario=self.scenario,
            plans=self.plans,
            seed=self.seed,
            **times._asdict(),
            left=passages.left,
            blocked=passages.blocked,
            transit=transit,
            stuck=stuck,
            score=score - paid * rules.money,
            tolls_paid=paid,
            forced_moves=int(state.clock["forced_moves"][0]),
        )

    def _fill_agenda(self) -> None:
        """Note when each person who is off the road, and has a trip ahead, moves next."""
        state = self._state
        people = self.scenario.population
        has_legs_left = self._persons["leg"] < state.legs.first[people.first[1:]]
        off_the_road = self._persons["at"] == NONE
        off_the_road[self._riders()] = False
        persons = np.flatnonzero(has_legs_left & off_the_road & np.isnan(state.stuck))
        leg = state.agents["leg"][persons]
        activity = state.activity[persons]
        times = state.times
        began = np.nan_to_num(times.arrival[activity])
        time = np.minimum(state.ends.end_time[activity], began + state.ends.duration[activity])
        at_stage = leg > state.legs.first[activity]
        before = leg[at_stage] - 1
        by_duration = times.leg_arrival[before] + state.stage_ends.duration[before]
        time[at_stage] = np.minimum(state.stage_ends.end_time[before], by_duration)
        teleporting = ~np.isnan(times.leg_departure[leg])
        time = np.where(teleporting, times.leg_departure[leg] + state.legs.seconds[leg], time)
        due = time < np.inf
        second = np.ceil(np.clip(time[due], 0, NEVER)).astype(np.int64)
        keys = 2 * second + np.where(teleporting[due], TELEPORT_ENDS, ACTIVITY_ENDS)
        heap.refill(state.agenda, keys, state.rank[persons[due]])

"""One day in the queue model, which can pause, take new plans, and resume."""

import numpy as np

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.traffic import queues
from kineplan.traffic.basics import ITEM_BITS, once_each
from kineplan.traffic.day import Day
from kineplan.traffic.queues import ENDS, LANDS, NOBODY
from kineplan.traffic.scenario import CAR, NO_LEG, Floats, Indices, Offsets, Plans, Population, Scenario
from kineplan.traffic.scoring import Times, leg_tolls, score_persons, scoring_rules
from kineplan.traffic.sources import load
from kineplan.traffic.timetable import NEVER, timetable

LONGEST_DAY = 100 * 86400
"""Where no end time is set, those still under way after this many seconds count as stuck."""


def simulate(
    scenario: Scenario | StrPath = "synthtown",
    plans: Plans | None = None,
    *,
    jitter: float = 0,
    seed: int = 0,
) -> Day:
    """Run one day of a scenario, or of what `load` takes, with its own plans or with `plans`.

    `jitter` is the standard deviation, in minutes, of Gaussian noise on every activity's end.
    """
    return Simulation(load(scenario), plans, seed=seed, jitter=jitter).finish()


class Simulation:
    """A day under way. Each activity ends `jitter` minutes off schedule, as a standard deviation."""

    def __init__(self, scenario: Scenario, plans: Plans | None = None, *, seed: int = 0, jitter: float = 0):
        if not 0 <= jitter < np.inf:
            raise InputError(f"jitter must be zero or more minutes, not {jitter}.")
        if seed < 0:
            raise InputError(f"seed must be zero or more, not {seed}.")
        self.scenario, self.seed = scenario, seed
        self.plans = scenario.plans if plans is None else plans
        people, random = scenario.population, np.random.default_rng(seed)
        merge_seed = int(random.integers(2**62))
        self._noise = (
            np.rint(random.normal(0, 60 * jitter, len(people.kind))) * ~people.stage if jitter else 0.0
        )
        self._state = _morning(scenario, deadlines(scenario, self.plans, self._noise), merge_seed)
        self._fill_diary()

    @property
    def now(self) -> int:
        """The next second to run."""
        return int(self._state.clock["now"][0])

    @property
    def activity(self) -> Indices:
        """The activity that each person is at, or has left."""
        return self._state.agents["act"].copy()

    @property
    def position(self) -> Offsets:
        """Where each person's car is in `plans.route_links`; -1 if she is not driving."""
        return self._state.agents["at"].copy()

    @property
    def departure(self) -> Floats:
        """When each activity ended; NaN if it has not."""
        return self._state.departure.copy()

    def advance(self, until: float) -> None:
        """Run the seconds before `until`."""
        queues.advance(self._state, int(min(until, self.scenario.settings.end_time + 1, LONGEST_DAY)))

    def revise(self, plans: Plans) -> None:
        """Follow `plans` from now on. They must keep what is driven of a route, and go on from there."""
        old, state = self.plans, self._state
        agents, driving = state.agents, state.agents["at"] != NOBODY
        lengths = np.minimum(np.diff(old.route_first), np.diff(plans.route_first))
        lengths[np.isnan(state.departure)] = 0
        leg = np.repeat(np.arange(len(lengths)), lengths)
        step = np.arange(len(leg)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        before, after = old.route_first[leg] + step, plans.route_first[leg] + step
        left, blocked = _blank_passages(plans)
        left[after], blocked[after] = state.left[before], state.blocked[before]
        act = agents["act"][driving]
        agents["at"][driving] += plans.route_first[act] - old.route_first[act]
        agents["stop"][driving] = plans.route_first[act + 1]
        self.plans = plans
        self._state = state._replace(
            plans=deadlines(self.scenario, plans, self._noise), left=left, blocked=blocked
        )
        self._fill_diary()

    def finish(self) -> Day:
        """Run to the end of the day, and score it."""
        self.advance(np.inf)
        scenario, state = self.scenario, self._state
        cut_off = state.agents["at"] != NOBODY
        cut_off[state.by_rank[state.diary[1 : state.diary[0] + 1] & (1 << ITEM_BITS) - 1]] = True
        stuck = np.where(cut_off, self.now - 1, state.stuck)
        rules, by_leg = scoring_rules(scenario), leg_tolls(scenario, self.plans, state.left)
        paid = np.bincount(scenario.population.person, by_leg, len(stuck)).astype(float)
        score = score_persons(scenario, self.plans, Times(state.arrival, state.departure), ~np.isnan(stuck))
        return Day(
            *(
                scenario,
                self.plans,
                self.seed,
                state.arrival,
                state.departure,
                state.left,
                state.blocked,
                stuck,
            ),
            score=score - paid * rules.money[rules.group],
            tolls_paid=paid,
            forced_moves=int(state.clock["forced_moves"][0]),
        )

    def _fill_diary(self) -> None:
        """Note when each person who is not driving moves next. A sorted array is a heap."""
        state, people = self._state, self.scenario.population
        agents = state.agents[np.diff(people.first) > 0]
        act = agents["act"]
        staying = np.isnan(state.departure[act])
        ends = np.minimum(
            state.plans.end_time[act], np.nan_to_num(state.arrival[act]) + state.plans.duration[act]
        )
        time = np.where(staying, ends, state.departure[act] + state.leg_seconds[act])
        due = (time < np.inf) & (staying | (state.mode[act] != CAR))
        second = np.ceil(np.clip(time[due], 0, NEVER)).astype(np.int64)
        keys = 2 * second + np.where(staying[due], ENDS, LANDS)
        state.diary[0] = len(keys)
        state.diary[1 : len(keys) + 1] = np.sort(keys << ITEM_BITS | agents["rank"][due])


def deadlines(scenario: Scenario, plans: Plans, noise: Floats | float = 0.0) -> Plans:
    """Apply the scenario's rule for activity ends, so that each ends at the earlier of its two limits."""
    rule, goes_on = scenario.settings.end_rule, scenario.population.mode != NO_LEG
    by_time, by_duration = goes_on & ~np.isnan(plans.end_time), goes_on & ~np.isnan(plans.duration)
    if rule != "minOfDurationAndEndTime":
        by_duration &= ~by_time & (rule != "endTimeOnly")
    return plans._replace(
        end_time=np.where(by_time, plans.end_time + noise, np.inf),
        duration=np.where(by_duration, plans.duration + noise, np.inf),
    )


@once_each
def _departure_order(people: Population) -> Indices:
    """MATSim ends the activities of one second in descending order of id."""
    return np.argsort(people.ids.astype(np.dtypes.StringDType()))[::-1].astype(np.int32)


@once_each
def storage(scenario: Scenario) -> Floats:
    """How many cars each link admits: those that fit, and at least those that it carries at capacity."""
    network, settings = scenario.network, scenario.settings
    fit = network.length * network.lanes / network.cell_size * settings.storage_factor
    flowing = (
        network.capacity / 3600 * settings.flow_factor * np.maximum(1, network.length / network.freespeed)
    )
    return np.ceil(np.clip(np.maximum(fit, flowing), 1, NEVER))


@once_each
def _empty_links(scenario: Scenario) -> np.ndarray:
    network, settings = scenario.network, scenario.settings
    rate = np.minimum(network.capacity / 3600 * settings.flow_factor, 1e6)
    links = np.zeros(len(rate), queues.LINK)
    links["credit"] = links["rate"] = links["full_rate"] = rate
    links["space"] = storage(scenario)
    links["drive"], links["node"] = network.drive_seconds, network.to_node
    links["head"] = links["alarm"] = links["credited"] = NOBODY
    links["changes"] = NEVER
    links["changes"][scenario.capacity_factors.link] = 0
    return links


def _blank_passages(plans: Plans) -> tuple[Indices, np.ndarray]:
    return np.full(len(plans.route_links), -1, np.int32), np.zeros(len(plans.route_links), np.uint16)


def _morning(scenario: Scenario, plans: Plans, seed: int) -> queues.State:
    people, settings, links = scenario.population, scenario.settings, _empty_links(scenario).copy()
    by_rank, agents = _departure_order(people), np.zeros(len(people), queues.AGENT)
    agents["at"], agents["act"] = NOBODY, people.first[:-1]
    agents["rank"][by_rank] = np.arange(len(people))
    rules = settings.stuck_seconds, settings.remove_stuck, settings.departures_first
    left, blocked = _blank_passages(plans)
    return queues.State(
        clock=np.array([(max(0, settings.start_time), 0, 0, 0, seed, *rules)], queues.CLOCK),
        links=links,
        agents=agents,
        plans=plans,
        mode=people.mode,
        leg_seconds=people.leg_seconds,
        capacity_factors=timetable(scenario.capacity_factors, len(links), np.multiply),
        by_rank=by_rank,
        diary=np.zeros(len(people) + 2, np.int64),
        ring=np.full(queues.RING, NOBODY, np.int32),
        crossing=np.empty(len(links), np.int32),
        first_rival=np.full(len(scenario.network.node_ids), NOBODY, np.int32),
        arrival=np.full(len(people.kind), np.nan),
        departure=np.full(len(people.kind), np.nan),
        stuck=np.full(len(people), np.nan),
        left=left,
        blocked=blocked,
    )

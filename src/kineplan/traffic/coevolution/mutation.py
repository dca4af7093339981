"""TimeAllocationMutator: shifting a plan's times at random."""

import numpy as np

from kineplan.traffic.base.arrays import Floats, Offsets
from kineplan.traffic.coevolution.memory import Memory
from kineplan.traffic.model.scenario import Scenario
from kineplan.traffic.model.times import deadlines


class Mutator:
    """Shifts each end time and duration that counts, by its own amount.

    Args:
        scenario: Its plans have the given times.
        most_shift: The seconds by which a departure may move from its given time, in all.
    """

    def __init__(self, scenario: Scenario, most_shift: float) -> None:
        self._rule = scenario.replanning.mutation
        self._people = scenario.population
        self._given = scenario.plans
        self._most_shift = most_shift
        counting = deadlines(scenario, scenario.plans)
        self._by_end_time = np.isfinite(counting.end_time)
        self._by_duration = np.isfinite(counting.duration) & self._rule.affects_duration

    def mutate(self, memory: Memory, persons: Offsets, chances: Floats) -> None:
        """Change the selected plans of some persons.

        `chances` has two rows, with a column for each activity.
        """
        rule = self._rule
        activities = memory.activities(persons)
        at = memory.at(activities)
        reach = min(rule.range, self._most_shift)
        shift = rule.step * np.trunc(reach / rule.step * (2 * chances[:, activities] - 1))
        given = self._given.end_time[activities]
        end_time = np.clip(
            (given if rule.around_given else memory.end_time[at]) + shift[0], 0, rule.latest_end
        )
        end_time = np.clip(end_time, given - self._most_shift, given + self._most_shift)
        memory.end_time[at] = np.where(self._by_end_time[activities], end_time, given)
        duration = np.maximum(0, memory.duration[at] + shift[1])
        memory.duration[at] = np.where(self._by_duration[activities], duration, memory.duration[at])
        if self._most_shift < np.inf:
            self._hold_durations(memory, activities)

    def _hold_durations(self, memory: Memory, activities: Offsets) -> None:
        """After an activity that ends by its duration, the shifts add up. Keep their sum within the limit."""
        position = activities - self._people.first[self._people.person[activities]]
        shift = np.nan_to_num(memory.end_time[memory.at(activities)] - self._given.end_time[activities])
        for step in range(position.max(initial=-1) + 1):
            rows = np.flatnonzero((position == step) & np.isfinite(self._given.duration[activities]))
            at = memory.at(activities[rows])
            before = shift[rows - 1] if step else 0.0
            given = self._given.duration[activities[rows]]
            total = np.clip(before + memory.duration[at] - given, -self._most_shift, self._most_shift)
            memory.duration[at] = np.where(self._by_duration[activities[rows]], given + total - before, given)
            shift[rows] = np.where(self._by_end_time[activities[rows]], shift[rows], total)

"""What new plans ask of people, and what they give them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kineplan.traffic.base.arrays import Flags, Floats
from kineplan.traffic.base.frozen import Frozen
from kineplan.traffic.model.times import intended_departures
from kineplan.traffic.planning.choice.bounds import scheduled_ends
from kineplan.traffic.planning.choice.preferred_times import times_on_empty_roads
from kineplan.traffic.planning.given_plans import moved_ends
from kineplan.traffic.records.day_record import DayRecord
from kineplan.traffic.records.modes import main_modes
from kineplan.traffic.scoring.utility import score_persons


@dataclass(frozen=True, eq=False, repr=False)
class Changes(Frozen):
    """Of the planned day against the given one."""

    shift: Floats
    """By trip, the seconds by which its planned departure is later."""
    rerouted: Flags
    """By trip, whether it keeps its main mode, and takes other links or another connection."""
    changes_mode: Flags
    overdue: Floats
    """The seconds after their given times of the departures that late arrivals push beyond `max_shift`."""
    person_shift: Floats
    """By person, her largest shift, either way."""
    gain: Floats
    """By person, in her expected score; NaN if she has no day."""
    timing_gain: float
    """The part of the mean gain that the new trips would not give at the given times."""
    loss_limit: float

    @classmethod
    def between(
        cls, before: DayRecord, after: DayRecord, gain: Floats, loss_limit: float, max_shift: float
    ) -> "Changes":
        """The changes from one day to another. `max_shift` is in seconds."""
        people = before.scenario.population
        origin = people.trips[0]
        # An end time that she could never make is not when she means to leave.
        given = np.fmax(scheduled_ends(before), times_on_empty_roads(before.scenario).departure)
        planned = np.fmax(scheduled_ends(after), np.fmin(after.departure, given))
        shift = np.where(moved_ends(before.plans, after.plans), planned - given, 0.0)[origin]
        changes_mode = main_modes(before) != main_modes(after)
        lateness = (after.departure - given)[origin]
        by_size = np.argsort(abs(shift), kind="stable")
        person_shift = np.zeros(len(people))
        person_shift[people.person[origin[by_size]]] = shift[by_size]
        return cls(
            shift=shift,
            rerouted=(_route_marks(before) != _route_marks(after))[origin] & ~changes_mode,
            changes_mode=changes_mode,
            overdue=lateness[lateness > max_shift + 60] if max_shift else np.empty(0),
            person_shift=person_shift,
            gain=np.where(np.diff(people.first) > 0, gain, np.nan),
            timing_gain=after.mean_by_person(_timing_gains(after)),
            loss_limit=loss_limit,
        )

    @property
    def summary(self) -> dict[str, Any]:
        gain = self.gain[~np.isnan(self.gain)]
        return {
            "median_shift_min": float(np.median(abs(self.shift))) / 60,
            "largest_shift_min": float(abs(self.shift).max()) / 60,
            "rerouted_trips": int(self.rerouted.sum()),
            "mode_changes": int(self.changes_mode.sum()),
            "overdue_departures": len(self.overdue),
            "mean_gain": float(gain.mean()),
            "travel_gain": float(gain.mean()) - self.timing_gain,
            "timing_gain": self.timing_gain,
            "max_loss": self.loss_limit,
            "losers": int(np.sum(gain < -self.loss_limit)),
            "worst_loss": float(max(0.0, -gain.min())),
        }

    @property
    def sentences(self) -> list[str]:
        figures = self.summary
        sentences = [
            "Departures move by a median of {median_shift_min:,.1f} minutes, and by at most "
            "{largest_shift_min:,.0f}.".format(**figures),
            "Trips with another route: {rerouted_trips:,} of {trips:,}; with another mode: "
            "{mode_changes:,}.".format(**figures, trips=len(self.shift)),
            "Of the mean gain of {mean_gain:z,.2f}, travel gives {travel_gain:z,.2f} and timing "
            "{timing_gain:z,.2f}.".format(**figures),
        ]
        worst = "The worst loss is {worst_loss:,.2f}.".format(**figures)
        if self.loss_limit < np.inf:
            losers = f"{figures['losers']:,} of {np.sum(~np.isnan(self.gain)):,}"
            worst = f"Persons who lose more than {self.loss_limit:.3g} in score: {losers}. {worst}"
        sentences.append(worst)
        if len(self.overdue):
            sentences.append(
                f"Departures that late arrivals push beyond the largest shift: {len(self.overdue):,}, "
                f"up to {self.overdue.max() / 60:,.0f} minutes after the given time."
            )
        return sentences


def _route_marks(day: DayRecord) -> Floats:
    """By activity, a number that is the same for two trips only if their links and their rides are."""
    legs = day.plans.legs
    timetable = day.scenario.timetable
    random = np.random.default_rng(0)
    marks = legs.along_routes(random.integers(2**32, size=len(day.scenario.network.link_ids)).astype(float))
    if timetable:
        rides = legs.ride[legs.ridden]
        line = np.unique(timetable.line_ids, return_inverse=True)[1]
        for numbers in (line[rides["route"]], rides["access_stop"], rides["egress_stop"]):
            marks[legs.ridden] += random.integers(2**32, size=len(line) + len(timetable.stop_ids))[numbers]
    return legs.by_trip(marks)


def _timing_gains(day: DayRecord) -> Floats:
    """By person, her score beyond that of the same trips at the given times; 0 if her day is cut off."""
    scenario = day.scenario
    trip_seconds = np.roll(day.arrival, -1) - day.departure
    departure = intended_departures(scenario, np.nan_to_num(trip_seconds)) + 0 * day.departure
    at_given_times = day.times._replace(departure=departure, arrival=np.roll(departure + trip_seconds, 1))
    legs = day.plans.legs
    gains = score_persons(scenario, legs, day.times) - score_persons(scenario, legs, at_given_times)
    return np.where(np.isnan(day.stuck), gains, 0.0)

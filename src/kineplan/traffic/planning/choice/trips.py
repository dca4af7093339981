"""Choosing the way to make each trip of a day: its mode and, by transit, its connection.

Each way gets a rough value at about the present time. A search over subtours puts together the best day whose
vehicles are where they are needed. That day then draws its own departures, and must beat the present one.
"""

import numpy as np

from kineplan.compiled import Switch, inline, part
from kineplan.traffic.base.arrays import Records
from kineplan.traffic.model.plans import NO_RIDE
from kineplan.traffic.planning.choice.context import (
    TYPICAL_DELAY,
    Context,
    DrawSettings,
    Workspace,
    activity_score,
    is_movable,
    mode_rule,
    trip_legs,
)
from kineplan.traffic.planning.choice.departures import draw_departures, set_times
from kineplan.traffic.planning.choice.preferred_times import SHIFT_COST
from kineplan.traffic.planning.choice.travel import travel
from kineplan.traffic.scoring.utility import leg_constant

OFFSETS = np.array([0.0, -1620, -1020, -420, 480, 1080, 1680])
"""The seconds from the present departure at which a way is tried. No usual headway divides their steps."""


@part
def draw_trips(
    has_ways: Switch, context: Context, settings: DrawSettings, work: Workspace, person: int, value: float
) -> None:
    """Take other ways if they give a better day than the present ones, whose departures drew this `value`."""
    if has_ways is None:
        return
    first = context.rules.first[person]
    day = work.day[: context.bounds.last[person] - first]
    choices = context.choices
    if choices.first[first] == choices.first[first + len(day)]:
        return
    for trip in range(len(day)):
        origin = first + trip
        day[trip].trip = choices.chosen[origin]
        day[trip].mode = choices.mode[choices.chosen[origin]]
        day[trip].departure = context.times.departure[origin]
        day[trip].arrival = context.times.arrival[origin + 1]
    value += _fixed_value_of_day(context, person)
    for trip in range(len(day)):
        _value_ways(context, settings, work, person, first + trip, work.options[trip])
    _improve_modes(context, work, person, day)
    differs = False
    for trip in range(len(day)):
        choices.chosen[first + trip] = work.options[trip, day[trip].mode].trip
        differs |= choices.chosen[first + trip] != day[trip].trip
    if not differs:
        return
    new_value = draw_departures(context, settings, work, person) + _fixed_value_of_day(context, person)
    if new_value <= value + settings.least_gain:
        for trip in range(len(day)):
            choices.chosen[first + trip] = day[trip].trip
            set_times(context, first + trip, day[trip].departure, day[trip].arrival)


@inline
def _value_ways(
    context: Context, settings: DrawSettings, work: Workspace, person: int, origin: int, options: Records
) -> None:
    """Find a trip's best way by each mode. The present one wins a tie."""
    choices = context.choices
    for option in options:
        option.value = -np.inf
    present = choices.chosen[origin]
    for number in range(choices.first[origin] - 1, choices.first[origin + 1]):
        way = present if number < choices.first[origin] else number
        choices.chosen[origin] = way
        value = _rough_value(context, settings, work, person, origin) + _fixed_value(context, person, origin)
        option = options[choices.mode[way]]
        if value > option.value:
            option.value = value
            option.trip = way
    choices.chosen[origin] = present


@inline
def _rough_value(
    context: Context, settings: DrawSettings, work: Workspace, person: int, origin: int
) -> float:
    """The chosen way's value at its best time near the present one, if its time comes out of the night."""
    last = context.bounds.last[person]
    home = context.times.arrival[last]
    night = activity_score(context, person, last, home, np.nan)
    per_second = (night - activity_score(context, person, last, home + TYPICAL_DELAY, np.nan)) / TYPICAL_DELAY
    present = context.times.departure[origin]
    movable = is_movable(context, origin)
    tried = work.off_schedule[: len(OFFSETS) if movable else 1]
    for at in range(len(tried)):
        tried[at].departure = present + OFFSETS[at]
        if movable:
            allowed = max(tried[at].departure, context.bounds.earliest[origin])
            tried[at].departure = min(allowed, context.bounds.latest[origin])
    travel(context, settings, work, person, origin, tried)
    best = -np.inf
    for each in tried:
        seconds = each.arrival - each.departure + SHIFT_COST * abs(each.departure - present)
        best = max(best, each.value - per_second * seconds)
    return best


@part
def _fixed_value(context: Context, person: int, origin: int) -> float:
    """What `travel` leaves out of the chosen way's score: constants, distances and changes of vehicle."""
    first_leg, stop_leg = trip_legs(context, origin)
    value = 0.0
    has_ridden = False
    for leg in range(first_leg, stop_leg):
        rule = mode_rule(context, person, leg)
        value += (
            leg_constant(rule, context.legs, first_leg, leg) + rule.per_metre * context.choices.metres[leg]
        )
        if context.legs.ride[leg].route != NO_RIDE:
            value += rule.line_switch * has_ridden
            has_ridden = True
    return value


@inline
def _fixed_value_of_day(context: Context, person: int) -> float:
    value = 0.0
    modes = 0
    for origin in range(context.rules.first[person], context.bounds.last[person]):
        value += _fixed_value(context, person, origin)
        modes |= _leg_modes(context, context.choices.chosen[origin])
    return value + _daily_constants(context, person, modes)


@inline
def _leg_modes(context: Context, way: int) -> int:
    """A bit for the mode of each of a way's legs."""
    modes = 0
    for leg in range(context.legs.first[way], context.legs.first[way + 1]):
        modes |= 1 << context.legs.mode[leg]
    return modes


@inline
def _daily_constants(context: Context, person: int, modes: int) -> float:
    rules = context.leg_rules.modes[context.leg_rules.row[person]]
    value = 0.0
    for mode in range(len(rules)):
        value += rules[mode].daily * (modes >> mode & 1)
    return value


@inline
def _improve_modes(context: Context, work: Workspace, person: int, day: Records) -> None:
    """Give one subtour after another the mode that improves the day, until none does.

    A subtour is a run of trips that ends where it began. The whole day is one in any case.
    """
    choices = context.choices
    place = choices.place[context.rules.first[person] :]
    for trip in day:
        trip.tried = trip.mode
    best = _value_of_tried_modes(context, work, person, day)
    improved = len(choices.chain_based) > 1
    while improved:
        improved = False
        for begin in range(len(day)):
            for end in range(len(day), begin, -1):
                is_subtour = place[begin] == place[end] or end - begin == len(day)
                if not (is_subtour or (choices.single_trips and end - begin == 1)):
                    continue
                for mode in range(len(choices.chain_based) - 1):
                    for trip in range(len(day)):
                        day[trip].tried = mode if begin <= trip < end else day[trip].mode
                    value = _value_of_tried_modes(context, work, person, day)
                    if value > best and _vehicles_are_at_hand(context, person, day):
                        best = value
                        improved = True
                        for each in day:
                            each.mode = each.tried


@part
def _value_of_tried_modes(context: Context, work: Workspace, person: int, day: Records) -> float:
    value = 0.0
    modes = 0
    for trip in range(len(day)):
        option = work.options[trip, day[trip].tried]
        if option.value == -np.inf:
            return -np.inf
        value += option.value
        modes |= _leg_modes(context, option.trip)
    return value + _daily_constants(context, person, modes)


@inline
def _vehicles_are_at_hand(context: Context, person: int, day: Records) -> bool:
    """Whether each chain-based vehicle is where she takes it, and ends the day at home or with her."""
    choices = context.choices
    place = choices.place[context.rules.first[person] :]
    for mode in range(len(choices.chain_based)):
        if not choices.chain_based[mode]:
            continue
        parked = place[0]
        for trip in range(len(day)):
            if day[trip].tried == mode:
                if place[trip] != parked:
                    return False
                parked = place[trip + 1]
        if parked != place[0] and parked != place[len(day)]:
            return False
    return True

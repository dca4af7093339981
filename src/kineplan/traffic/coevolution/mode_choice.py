"""Changing the modes of a plan, as MATSim's SubtourModeChoice, ChangeTripMode and ChangeSingleTripMode do.

A *subtour* is a run of trips that ends where it began, and may hold smaller ones. A vehicle of a
*chain-based* mode begins the day where its owner does, and can be used only where she has left it.
"""

from typing import NamedTuple

from kineplan.compiled import inline, int64, lean_kernel, part
from kineplan.traffic.base.arrays import Flags, Floats, Indices, Offsets

NONE = -1


class ModeOptions(NamedTuple):
    """What one kind of strategy offers. Modes are numbers."""

    first: Offsets
    """The population's."""
    place: Indices
    listed: Flags
    """By mode, whether the strategy knows it."""
    chain_based: Flags
    allowed: Flags
    """By activity and mode, whether it is offered, available to the person, and can make the trip."""
    from_any_mode: bool
    whole_day: bool
    """Whether the whole day counts as a subtour, closed or not, and whatever its vehicles do."""
    single_trip_share: float


class _Tour(NamedTuple):
    """The trips that leave the activities from `begin` up to `end`."""

    begin: int
    end: int


@lean_kernel
def change_subtours(
    options: ModeOptions, persons: Offsets, chances: Floats, mode: Indices, anchors: Indices
) -> None:
    """Give one subtour of each person another mode.

    Args:
        options: What is on offer.
        persons: Who changes.
        chances: Three rows, with a column for each person of the population.
        mode: By activity, that of the trip which leaves it. It is changed in place.
        anchors: Working memory, as long as the longest plan.
    """
    for person in persons:
        begin = options.first[person]
        end = options.first[person + 1] - 1
        is_single = chances[2, person] < options.single_trip_share
        if is_single and _count_loose_trips(options, mode, begin, end):
            skipped = int(chances[0, person] * _count_loose_trips(options, mode, begin, end))
            trip = _loose_trip(options, mode, begin, skipped)
            _change(options, mode, _Tour(trip, trip + 1), chances[1, person], True)
            continue
        count = _go_through_choices(options, mode, _Tour(begin, end), anchors, NONE)
        if count:
            _go_through_choices(options, mode, _Tour(begin, end), anchors, int(chances[0, person] * count))


@lean_kernel
def change_trips(
    options: ModeOptions, persons: Offsets, chances: Floats, mode: Indices, single: bool
) -> None:
    """Give all trips of each person one other mode or, if `single`, one of her trips."""
    for person in persons:
        begin = options.first[person]
        end = options.first[person + 1] - 1
        if single and begin < end:
            begin += int(chances[0, person] * (end - begin))
            end = begin + 1
        if begin < end and (options.from_any_mode or options.listed[mode[begin]]):
            _change(options, mode, _Tour(begin, end), chances[1, person], False)


@inline
def _is_loose(options: ModeOptions, mode: int) -> bool:
    return options.listed[mode] and not options.chain_based[mode]


@inline
def _count_loose_trips(options: ModeOptions, mode: Indices, begin: int, end: int) -> int:
    count = 0
    for trip in range(begin, end):
        count += _is_loose(options, mode[trip])
    return count


@inline
def _loose_trip(options: ModeOptions, mode: Indices, trip: int, skipped: int) -> int:
    while skipped or not _is_loose(options, mode[trip]):
        skipped -= _is_loose(options, mode[trip])
        trip += 1
    return trip


@inline
def _is_offered(options: ModeOptions, mode: Indices, tour: _Tour, new: int) -> bool:
    offered = new != mode[tour.begin]
    for trip in range(tour.begin, tour.end):
        offered &= options.allowed[trip, new]
    return offered


@inline
def _change(options: ModeOptions, mode: Indices, tour: _Tour, chance: float, only_loose: bool) -> None:
    """Give some trips one of the other modes on offer, if there is any."""
    count = 0
    for new in range(len(options.listed)):
        count += _is_offered(options, mode, tour, new) and (_is_loose(options, new) or not only_loose)
    skipped = int(chance * count)
    for new in range(len(options.listed)):
        if _is_offered(options, mode, tour, new) and (_is_loose(options, new) or not only_loose):
            if not skipped:
                mode[tour.begin : tour.end] = new
                return
            skipped -= 1


@part
def _go_through_choices(
    options: ModeOptions, mode: Indices, day: _Tour, anchors: Indices, wanted: int
) -> int:
    """Count the pairs of a subtour and a new mode for it, and apply the one whose number is `wanted`."""
    count = 0
    open_anchors = 0
    for trip in range(day.begin, day.end):
        anchors[open_anchors] = trip
        open_anchors += 1
        closed = open_anchors - 1
        while closed >= 0 and options.place[anchors[closed]] != options.place[trip + 1]:
            closed -= 1
        tour = _Tour(day.begin, day.end)
        if closed >= 0:
            tour = _Tour(int64(anchors[closed]), trip + 1)
            open_anchors = closed
        is_day = options.whole_day and tour.begin == day.begin and trip + 1 == tour.end == day.end
        if closed >= 0 and not is_day:
            count = _offer(options, mode, day, tour, wanted, count)
            if count > wanted >= 0:
                return count
    if options.whole_day and day.begin < day.end:
        count = _offer(options, mode, day, day, wanted, count)
    return count


@part
def _offer(options: ModeOptions, mode: Indices, day: _Tour, tour: _Tour, wanted: int, count: int) -> int:
    """Add a subtour's new modes to `count`, up to the one that is `wanted`."""
    for trip in range(tour.begin, tour.end):
        if not options.listed[mode[trip]]:
            return count
    is_day = options.whole_day and tour.begin == day.begin and tour.end == day.end
    for vehicle in range(len(options.listed)):
        if options.chain_based[vehicle] and not is_day and _moves_vehicle(options, mode, tour, vehicle):
            return count
    for new in range(len(options.listed)):
        is_at_hand = (
            not options.chain_based[new]
            or _parked(options, mode, day.begin, tour.begin, new) == options.place[tour.begin]
        )
        if is_at_hand and _is_offered(options, mode, tour, new):
            count += 1
            if count == wanted + 1:
                mode[tour.begin : tour.end] = new
                break
    return count


@inline
def _parked(options: ModeOptions, mode: Indices, begin: int, end: int, vehicle: int) -> int:
    """Where a vehicle that stood at the activity `begin` is when its owner is at `end`."""
    place = options.place[begin]
    for trip in range(begin, end):
        if mode[trip] == vehicle:
            place = options.place[trip + 1]
    return place


@inline
def _moves_vehicle(options: ModeOptions, mode: Indices, tour: _Tour, vehicle: int) -> bool:
    for trip in range(tour.begin, tour.end):
        if mode[trip] == vehicle:
            return _parked(options, mode, trip, tour.end, vehicle) != options.place[trip]
    return False

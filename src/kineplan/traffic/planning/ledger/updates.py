"""The kernels that enter passages into the ledger and take them out.

A change is made in place, and touches only its neighbours. Where it would reach far, as in a long queue, the
link is marked stale and rebuilt once, after all changes. The links are cut into *shards*, one to a thread.
Each link sees its changes in the same order, whichever shard it is in.
"""

from typing import NamedTuple

import numpy as np

from kineplan.compiled import inline, int64, lean_kernel
from kineplan.traffic.base.arrays import Flags, Indices, Offsets, Record, Records
from kineplan.traffic.model.passages import Passages, reached_end
from kineplan.traffic.planning.ledger.repricing import rebuild, reprice
from kineplan.traffic.routing.chance_queues import add_load
from kineplan.traffic.routing.ledger import SIZE_STEP, Ledger, near, preload

LEG, LINK, READY = range(3)
"""The columns of *bookings*: a row for each link of each route that was chosen, in order."""
USED, LARGEST_ROOM = range(2)
"""What is noted of the ledger's memory: the entries that are given out, and the most that one link has."""
NEARBY = 32
"""How many entries a change may touch before it is cheaper to rebuild the link."""
LOOK_AHEAD = 4
"""How many passages ahead of its work a thread asks for memory."""


class Shard(NamedTuple):
    has_link: Flags
    stale: Indices
    """The number of links to rebuild, then those links."""
    scratch: Records


@lean_kernel
def enter_day(ledger: Ledger, shard: Shard, day: Passages) -> None:
    """Append the passages of a day. The next `update` puts them in order."""
    for leg in range(len(day.leg_departure)):
        for at in range(day.route_first[leg], day.route_first[leg + 1] - 1):
            number = day.route_links[at]
            if shard.has_link[number]:
                ready = reached_end(day, leg, at)
                if np.isnan(ready):
                    continue
                if ledger.links[number].quiet:
                    add_load(ledger, number, ready, ledger.size[leg] * SIZE_STEP)
                else:
                    _append(ledger, shard, number, leg, ready, day.blocked[at])


@lean_kernel
def update(ledger: Ledger, shard: Shard, bookings: Indices, day: Passages, withdrawn: Offsets) -> None:
    """Enter `bookings`, take out what some legs had on `day`, and make every link ready to quote.

    Where the day's times are not known, its `left` is empty.
    """
    for at in range(len(bookings) - 1):
        soon = bookings[min(at + LOOK_AHEAD, len(bookings) - 1)]
        if shard.has_link[soon[LINK]]:
            preload(ledger, soon[LINK], soon[READY])
        leg = bookings[at, LEG]
        number = bookings[at, LINK]
        ready = float(bookings[at, READY])
        uses_token = leg == bookings[at + 1, LEG]  # A leg's last link costs none.
        if uses_token and shard.has_link[number] and not _insert(ledger, shard, number, leg, ready):
            _append(ledger, shard, number, leg, ready, 0)
    for leg in withdrawn:
        stop = day.route_first[leg + 1] - 1
        for at in range(day.route_first[leg], stop):
            soon_at = at + LOOK_AHEAD
            if len(day.left) and soon_at < stop and shard.has_link[day.route_links[soon_at]]:
                preload(ledger, day.route_links[soon_at], day.left[soon_at])
            number = day.route_links[at]
            holds_any = ledger.links[number].count or (ledger.links[number].quiet and len(day.left))
            if shard.has_link[number] and holds_any and not _remove(ledger, day, leg, at):
                _mark_stale(ledger, shard, number)
    for number in shard.stale[1 : shard.stale[0] + 1]:
        rebuild(ledger, number, shard.scratch)
    shard.stale[0] = 0


@inline
def _mark_stale(ledger: Ledger, shard: Shard, number: int) -> None:
    if not ledger.links[number].stale:
        ledger.links[number].stale = True
        shard.stale[0] += 1
        shard.stale[shard.stale[0]] = number


@inline
def _fill(ledger: Ledger, entry: Record, leg: int, ready: float, blocked: int) -> None:
    entry.leg = leg
    entry.size = ledger.size[leg]
    entry.ready = ready
    entry.blocked = blocked
    entry.vacant = False


@inline
def _append(ledger: Ledger, shard: Shard, number: int, leg: int, ready: float, blocked: int) -> None:
    link = ledger.links[number]
    _fill(ledger, ledger.entries[link.start + link.count], leg, ready, blocked)
    link.count += 1
    _mark_stale(ledger, shard, number)


@inline
def _insert(ledger: Ledger, shard: Shard, number: int, leg: int, ready: float) -> bool:
    """Put a passage in its place by moving those behind it towards the next vacancy, if that is near."""
    link = ledger.links[number]
    if link.quiet:
        add_load(ledger, number, ready, ledger.size[leg] * SIZE_STEP)
        return True
    if link.stale or link.count > 2 * link.slots + 8:
        return False
    entries = ledger.entries[link.start :]
    at = int64(near(ledger, link, ready)) - link.start
    while entries[at].ready <= ready:
        at += 1
    vacancy = at
    while vacancy < link.count and not entries[vacancy].vacant:
        vacancy += 1
        if vacancy > at + 2 * NEARBY:
            return False
    if vacancy == link.count:
        vacancy = link.count = link.ordered = link.count + 1
    for moved in range(vacancy, at, -1):
        entries[moved] = entries[moved - 1]
    _fill(ledger, entries[at], leg, ready, 0)
    add_load(ledger, number, ready, ledger.size[leg] * SIZE_STEP)
    if not reprice(ledger, number, at, at, NEARBY + link.count // 32):
        _mark_stale(ledger, shard, number)
    return True


@inline
def _remove(ledger: Ledger, day: Passages, leg: int, passage: int) -> bool:
    """Turn a passage's entry into a vacancy, if it can be found and the change stays near."""
    number = day.route_links[passage]
    link = ledger.links[number]
    if link.stale or not len(day.left):
        return False
    ready = reached_end(day, leg, passage)
    if np.isnan(ready):
        return True
    if link.quiet:
        add_load(ledger, number, ready, -SIZE_STEP * ledger.size[leg])
        return True
    entries = ledger.entries[link.start :]
    at = int64(near(ledger, link, ready - 0.5)) - link.start
    while entries[at].leg != leg or entries[at].vacant:
        if entries[at].ready > ready:
            return False
        at += 1
    add_load(ledger, number, ready, -SIZE_STEP * ledger.size[leg])
    entries[at].vacant = True
    return reprice(ledger, number, at, at, NEARBY + link.count // 32)


@lean_kernel
def make_room(ledger: Ledger, numbers: Indices, wanted: Indices, memory: Offsets) -> bool:
    """Make sure of a place for an entry on each of some links. Return False if the ledger must grow first.

    A link that has too little room moves behind all the others. `wanted` is a count by link, and is zero
    before and after.
    """
    for number in numbers:
        wanted[number] += 1
    fits = True
    for number in numbers:
        link = ledger.links[number]
        more = wanted[number]
        wanted[number] = 0
        if more and not (link.left_out or link.quiet) and link.count + more >= link.room:
            start = memory[USED]
            room = link.count * 2 + more * 6 // 5 + 8
            fits = fits and start + room <= len(ledger.entries)
            if fits:
                for at in range(link.count + 1):
                    ledger.entries[start + at] = ledger.entries[link.start + at]
                    ledger.slot_start[start + at] = ledger.slot_start[link.start + at]
                link.start = start
                link.room = room
                memory[USED] = start + room
                memory[LARGEST_ROOM] = max(memory[LARGEST_ROOM], room)
    return fits

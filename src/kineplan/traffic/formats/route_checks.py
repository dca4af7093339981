"""Driven routes in a file: given ones are checked, and missing ones become the best on the empty road."""

import numpy as np

from kineplan.traffic.base.arrays import Flags
from kineplan.traffic.formats.problems import Place, Problems
from kineplan.traffic.model.network import Network
from kineplan.traffic.model.plans import CAR, Legs
from kineplan.traffic.model.routes import closed_to, describe_fault, route_faults
from kineplan.traffic.routing.filling import Preferences, with_fastest_routes


def routed(
    network: Network,
    legs: Legs,
    place: Place,
    problems: Problems,
    *,
    drives: Flags | None = None,
    wanted: Preferences | None = None,
    threads: int | None = None,
) -> Legs:
    """`legs` with a route for every one that `drives`, by default those by car.

    Those at a link below 0, a fault already, are passed over.
    """
    ids = network.link_ids
    start = legs.start_link
    end = legs.end_link
    drives = (legs.mode == CAR if drives is None else drives) & (start >= 0) & (end >= 0)
    is_open = np.array([network.open_to(mode) for mode in legs.modes])
    may_start = is_open[legs.mode, start.clip(0)]
    closed = drives & ~(may_start & is_open[legs.mode, end.clip(0)])

    def between(leg: int) -> str:
        return f"from link {ids[start[leg]]!r} to {ids[end[leg]]!r}"

    def on_closed_link(leg: int) -> str:
        link = ids[end[leg] if may_start[leg] else start[leg]]
        cause = f"{link!r} is closed to {closed_to(legs, leg)}"
        return f"{place(leg)} drives {between(leg)}, but {cause}. Use an open link."

    def with_wrong_route(leg: int) -> str:
        fix = "Correct the route, or remove it to get the fastest."
        return f"{place(leg)} has {describe_fault(network, legs, faults, leg)}. {fix}"

    def with_no_way(leg: int) -> str:
        fix = "Check one-way links, modes and banned turns."
        return f"{place(leg)} cannot drive {between(leg)}: no road leads there. {fix}"

    problems.each(closed, on_closed_link)
    drives &= ~closed
    faults = route_faults(network, legs)
    for kind in np.unique(faults.kind[drives & (faults.kind > 0)]):
        problems.each(drives & (faults.kind == kind), with_wrong_route, f"route fault {kind}")
    complete = with_fastest_routes(
        network, legs, np.flatnonzero(drives & ~legs.driven), wanted, threads=threads
    )
    problems.each(drives & ~complete.driven, with_no_way)
    return complete

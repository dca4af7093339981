"""Several days on which a search might have ended, for the price of one more ending.

Where a search comes to rest depends on the plans that people happen to hold when innovation ends. In Sioux
Falls that moves the mean trip by 0.3 minutes, which is nearly all the spread between seeds, and it is as good
as new after a few iterations. So innovation is ended at several points of its last quarter, each in a branch.
"""

from collections.abc import Iterator

import numpy as np

from kineplan.traffic.coevolution.search import Coevolution
from kineplan.traffic.simulation.day import Day

MOST_ENDINGS = 20
AT_REST = 0.95
"""A branch is at rest once it has made this share of the change in score that a long one makes."""


def endings(search: Coevolution) -> Iterator[Day]:
    """Step a search to its last iteration with new plans, and yield the last day of each branch.

    The first branch is long, and shows how many iterations the others need. They are as many as fit in the
    iterations that the search has left. If it has none left, its own days are yielded. No plans are
    annotated.
    """
    last = search.schedule.last_innovation or search.iterations
    left = search.iterations - last
    _advance_to(search, last - last // 4)
    steps = 0
    if left:
        branch = search.branch()
        _advance_to(branch, search.iteration + max(1, left // 2))
        yield branch.state.day
        changes = np.array([each.mean_score for each in branch.state.history[search.iteration + 1 :]])
        changes -= search.state.day.mean_score
        steps = 1 + int(np.argmax(changes * np.sign(changes[-1]) >= AT_REST * abs(changes[-1])))
    count = min(MOST_ENDINGS, left // steps if left else MOST_ENDINGS)
    for iteration in np.unique(np.linspace(last, search.iteration, count, endpoint=False).round()):
        _advance_to(search, iteration)
        branch = search.branch()
        _advance_to(branch, iteration + steps)
        yield branch.state.day


def _advance_to(search: Coevolution, iteration: int) -> None:
    while search.iteration < iteration:
        search.advance()

"""The order in which a junction tree sums out the agents: greedy min-fill, with random restarts."""

import heapq
import random
from collections.abc import Iterable
from itertools import combinations

from kineplan.swarm.inference.base import MAX_EXACT_SIZE, about, refusal

Clique = tuple[int, set[int]]  # an agent, and its neighbours when it is summed out


def eliminate(agents: int, targets: int, groups: Iterable[tuple[int, ...]]) -> list[Clique]:
    """The cliques of the best order found, or a refusal if none is small enough."""
    neighbours: list[set[int]] = [set() for _ in range(agents)]
    for group in groups:
        for agent in group:
            neighbours[agent].update(other for other in group if other != agent)
    widest = max(width for width in range(1, 64) if targets**width <= MAX_EXACT_SIZE)
    ties = random.Random(0)
    best = []
    smallest = (agents + 1, 0)
    for _ in range(min(64, 1 + 4096 // agents)):
        cliques = _min_fill([set(each) for each in neighbours], widest, ties)
        widths = [len(others) + 1 for _, others in cliques]
        if (size := (max(widths), sum(targets**width for width in widths))) < smallest:
            best = cliques
            smallest = size
        if size[0] <= 3 or len(cliques) == 1:  # No other order can do much better.
            break
    if (width := smallest[0]) > widest:
        need = f"a clique of at least {width} agents, with {about(targets**width)} entries"
        raise refusal("a junction tree", need)
    return best


def _min_fill(neighbours: list[set[int]], widest: int, ties: random.Random) -> list[Clique]:
    """Sum out next the agent that joins the fewest strangers. Stop at the first clique that is too wide."""

    def rank(agent: int) -> tuple[int, int, float, int]:
        others = neighbours[agent]
        if len(others) >= widest:
            return widest**2, len(others), 0.0, agent
        strangers = sum(b not in neighbours[a] for a, b in combinations(others, 2))
        return strangers, len(others), ties.random(), agent

    ranks = {agent: rank(agent) for agent in range(len(neighbours))}
    heap = sorted(ranks.values())
    cliques = []
    while ranks:
        entry = heapq.heappop(heap)
        if ranks.get(agent := entry[-1]) != entry:
            continue
        del ranks[agent]
        others = neighbours[agent]
        cliques.append((agent, others))
        if len(others) >= widest:
            break
        changed = set(others)
        for a, b in combinations(others, 2):
            if b not in neighbours[a]:
                changed |= neighbours[a] & neighbours[b]
                neighbours[a].add(b)
                neighbours[b].add(a)
        for other in others:
            neighbours[other].remove(agent)
        for other in sorted(changed - {agent}):
            ranks[other] = rank(other)
            heapq.heappush(heap, ranks[other])
    return cliques

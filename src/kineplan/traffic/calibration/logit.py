"""What people would choose among their remembered plans, if nobody tried new ones."""

import numpy as np

from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.coevolution.memory import Memory


def logit_chances(memory: Memory, beta: float) -> Floats:
    """By slot and person, the probability of a plan in her logit choice."""
    worth = beta * (memory.score + memory.correction)
    chances = np.nan_to_num(np.exp(worth - np.fmax.reduce(worth)))
    return chances / chances.sum(axis=0)

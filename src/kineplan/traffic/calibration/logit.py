"""What people would choose among their remembered plans, if nobody tried new ones."""

from kineplan.traffic.base.arrays import Floats
from kineplan.traffic.coevolution.memory import Memory
from kineplan.traffic.coevolution.selectors import logit_odds


def logit_chances(memory: Memory, beta: float) -> Floats:
    """By slot and person, the probability of a plan in her logit choice."""
    odds = logit_odds(memory.score + memory.correction, beta)
    return odds / odds.sum(axis=0)

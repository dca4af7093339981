"""What a link's short queues cost on average, when nobody keeps to the second.

A quote is exact for the day that the ledger holds, luck included: one car slips through a gap, and the next
waits. Off schedule that luck is gone, so a search by quotes alone finds routes that were only lucky.
The ledger therefore also keeps each link's *load*, its flow over some minutes as a share of its capacity. For
cars that come at random, queueing theory gives the mean cost of one more at that load. *Smoothing* puts this
mean in place of a share of the quote.

Cars that have queued together do not hold each other up again. So a car pays only where the mean is higher
than on the link before.
"""

from kineplan.compiled import inline, uint64
from kineplan.traffic.routing.ledger import LOAD_STEP, LOAD_STEPS, Ledger

LONGEST_CHANCE_QUEUE = 60.0
"""Headways. What a quote has beyond them is due to a standing queue, and is never smoothed."""


@inline
def add_load(ledger: Ledger, number: int, ready: float, flow_units: float) -> None:
    """Count a vehicle in a link's load or, with negative `flow_units`, no longer."""
    step, next_step, share = _steps_round(ready)
    ledger.load[number, step] += flow_units * (1 - share)
    ledger.load[number, next_step] += flow_units * share


@inline
def smoothing_change(
    ledger: Ledger, number: int, ready: float, quoted: float, paid: float
) -> tuple[float, float]:
    """The seconds that full smoothing adds to a quote, and the mean that has then been paid.

    Args:
        ledger: One that keeps its loads.
        number: The link.
        ready: When the car reaches its end.
        quoted: Her wait and the harm that she does there, in seconds of her own delay.
        paid: The mean of the link before.
    """
    headway = ledger.links[number].headway
    step, next_step, share = _steps_round(ready)
    flow = ledger.load[number, step] * (1 - share) + ledger.load[number, next_step] * share
    load = max(0.0, flow * headway * (ledger.load_factor / LOAD_STEP))
    mean = _marginal_delay(load, headway, ledger.links[number].load_allowance)
    return max(0.0, mean - paid) - min(quoted, LONGEST_CHANCE_QUEUE * headway), mean


@inline
def _marginal_delay(load: float, headway: float, allowance: float) -> float:
    """That of an M/D/1 queue, which would be endless at capacity.

    A real one has only a `LOAD_STEP` or so to grow in, as if it had the capacity for one more standard
    deviation of the cars that come in that time. The `allowance` is the factor that this puts on the load.
    """
    served = min(load, 1.0)
    spare = 1 - served * allowance
    return headway * load * max(load, 1.0) * (2 - served) / (2 * spare * spare)


@inline
def _steps_round(time: float) -> tuple[int, int, float]:
    """The steps of the load on either side of a time, and the share of the later one."""
    place = max(time, 0.0) * (1 / LOAD_STEP)
    step = uint64(place)
    return step % uint64(LOAD_STEPS), (step + uint64(1)) % uint64(LOAD_STEPS), place - step

"""One day in MATSim's queue model.

`queues` is the compiled model, on the arrays of `state`. `simulator` sets it up, and can pause it and give it
new plans. It returns a `Day`.
"""

from kineplan.traffic.simulation.simulator import Simulation, simulate

__all__ = ["Simulation", "simulate"]

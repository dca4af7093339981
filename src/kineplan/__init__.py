"""Optimal control of many noisy agents, by inference.

The best control is the natural dynamics, reweighted by how well things end. `kineplan.traffic` applies
that to a city's drivers, `kineplan.kinetics` to reaction networks and `kineplan.swarm` to teams of agents.
"""

from kineplan.errors import InputError, KineplanError

__version__ = "0.1.0"
__all__ = ["InputError", "KineplanError", "__version__"]

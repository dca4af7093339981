"""Which solver serves an agent."""

import logging

from kineplan.errors import InputError, TooLargeError
from kineplan.swarm.checks import Floats
from kineplan.swarm.solvers.gaussian import Gaussian, Solver
from kineplan.swarm.solvers.grid import Grid, GridSolver, fits_grid, lay_grid
from kineplan.swarm.solvers.routes import Routes, RouteSolver, fits_routes
from kineplan.swarm.solvers.sampling import PathSampler, Sampling

Settings = Grid | Routes | Sampling

_QUICK_GRID = 20_000_000  # numbers in a grid that takes some seconds


def choose_solver(linear: Gaussian, asked: Settings | None, starts: Floats, steps: int, room: int) -> Solver:
    """The closed form if it holds, or else the solver that was `asked` for, or else the best that fits.

    A grid gives way to routes or sampling when low noise or a thin obstacle would make it too large, unless
    its cells or steps were given.

    linear: the agent's closed form.
    starts: the states in which such agents start.
    steps: the problem's control steps.
    room: how many numbers a grid may hold.
    """
    agent = linear.agent
    if agent.is_linear:
        return linear
    lacks_corners = fits_routes(agent) and agent.drift_matrix.any()
    if isinstance(asked, Grid) or (asked is None and fits_grid(agent) and not lacks_corners):
        grid = asked or Grid()
        try:
            layout = lay_grid(linear, grid, starts, steps, room)
        except TooLargeError:
            if grid.cells is not None or grid.steps is not None:
                raise
            if asked is not None:
                logging.getLogger("kineplan").info(
                    "The grid would be too large, so another solver takes over."
                )
        else:
            is_slow = layout.is_refined and layout.size > _QUICK_GRID
            if asked is not None or not (is_slow and fits_routes(agent)):
                return GridSolver(linear, layout)
        asked = None
    if isinstance(asked, Routes) or (asked is None and fits_routes(agent)):
        if not fits_routes(agent):
            raise InputError(
                "Routes need solid obstacles and no functions. Use a grid or sampling for this agent."
            )
        return RouteSolver(linear, asked or Routes(), agent.position(starts))
    return PathSampler(linear, asked or Sampling(), agent.position(starts), steps)

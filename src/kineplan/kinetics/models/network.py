"""A model's structure as flat tables, which the same compiled kernels run for every model.

The rate of reaction v is c_v(t)·g_v(x), equation 4. NumPy works out c_v, which holds all factors that do not
depend on the state, once for each span of time. The kernels work out g_v in a *memory* whose rows are the
state, then the constants of that span, then what programs work out. Up to order two, g_v is a product of
rows. Anything else first runs a short program, whose instructions are (operation, target row, three operand
rows).

A *thinned* reaction has an upper bound of its rate as c_v·g_v, and a second program for the share of that
bound which is its true rate.
"""

from typing import NamedTuple

import numpy as np

from kineplan.kinetics.models.expressions import OPERATIONS

OPCODE = {name: code for code, name in enumerate(OPERATIONS)}

# The columns of `Network.laws`. If code[BEGIN:END] is not empty, it leaves g in row FIRST. Otherwise g is
# row FIRST × (row SECOND − OFFSET), times row FACTOR unless that is 0. If the reaction is thinned,
# code[END:SHARE_END] leaves the share in row SHARE.
FIRST, SECOND, OFFSET, FACTOR, BEGIN, END, SHARE_END, SHARE = range(8)

# The entries of `Network.triggers`. First, where three programs begin and the last one ends:
TEST = 0  # Tests the events' conditions, and sets the rows FIRED and ALARM.
ASSIGN = 1  # Makes the assignments of the events that fired.
REFRESH = 2  # Works out the rows that only assignments and new constants change.
LAST = 3
# Then rows of memory:
FIRED = 4  # Not 0 if an event fired, or a shared output left its bracket.
ALARM = 5  # The next time at which this run must stop.
CLOCK = 6  # The run's time.
BRACKET = 7  # By what share a shared output may move before the rates that read it are worked out again.
DUE = 8  # 1 in the lanes to which a timed event applies.


class Network(NamedTuple):
    """What the kernels know of a model."""

    laws: np.ndarray
    code: np.ndarray
    change_start: np.ndarray  # By reaction: the rows that it changes, and by how much.
    change_species: np.ndarray
    change_amount: np.ndarray
    reader_start: np.ndarray  # By row of memory: the reactions whose rate depends on it.
    readers: np.ndarray
    triggers: np.ndarray
    timed: np.ndarray  # By timed event (a, b, c): code[a:b] works out its values, and code[b:c] assigns them.
    width: int  # Rows of the state.
    size: int  # Rows of memory.
    smooth: bool  # Whether a rate varies within a span.

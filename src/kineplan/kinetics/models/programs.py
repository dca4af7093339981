"""Expression trees as the instructions that kernels run, and the rows of memory that those use.

A part of a formula is worked out as seldom as it can be: by NumPy if it reads no row, in the *refresh*
program if only events change the rows that it reads, and otherwise each time that it is needed.
"""

import numpy as np

from kineplan.kinetics.models.expressions import Tree, names
from kineplan.kinetics.models.network import OPCODE

_FIRST_SCRATCH = -(2**30)


class Programs:
    """Gathers instructions. Rows after the constants have negative numbers until `placed` is called."""

    def __init__(self, state: dict[str, int], species: int, width: int) -> None:
        self.rows = dict(state)  # Of each name that varies.
        self.fast = set(list(state)[:species])  # The names that may change with any reaction.
        self.constants: dict[Tree, int] = {1.0: width}
        self.one = width
        self.code: list[tuple[int, ...]] = []
        self.refresh: list[tuple[int, ...]] = []
        self._lasting_rows = 0
        self._scratch_rows = 0
        self._scratch_in_use = 0
        self._refreshed: dict[Tree, int] = {}
        self._emitted: dict[Tree, int] = {}

    def begin(self) -> int:
        """Start a program, which reuses the scratch rows of the last. Return its place in the code."""
        self._scratch_in_use = 0
        self._emitted = {}
        return len(self.code)

    def lasting_row(self) -> int:
        self._lasting_rows += 1
        return -self._lasting_rows

    def varies(self, tree: Tree) -> bool:
        return not self.rows.keys().isdisjoint(names(tree))

    def is_fast(self, tree: Tree) -> bool:
        return not self.fast.isdisjoint(names(tree))

    def emit(self, tree: Tree, *, hoist: bool = False) -> int:
        """Append the code for `tree`, and return its row. With `hoist`, its slow parts go to `refresh`."""
        if not self.varies(tree):
            return self.constants.setdefault(tree, self.one + len(self.constants))
        if isinstance(tree, str):
            return self.rows[tree]
        if hoist and not self.is_fast(tree):
            return self.emit_refreshed(tree)
        if tree not in self._emitted:
            operands = [self.emit(operand, hoist=hoist) for operand in tree[1:]]
            self._emitted[tree] = self._chain(tree[0], operands, refreshed=False)
        return self._emitted[tree]

    def emit_refreshed(self, tree: Tree) -> int:
        """Append the code for `tree` to the refresh program, and return its row."""
        if isinstance(tree, str) or not self.varies(tree):
            return self.emit(tree)
        if tree not in self._refreshed:
            operands = [self.emit_refreshed(operand) for operand in tree[1:]]
            self._refreshed[tree] = self._chain(tree[0], operands, refreshed=True)
        return self._refreshed[tree]

    def _chain(self, operation: str, operands: list[int], refreshed: bool) -> int:
        """Instructions for an operation. A long sum or product gathers in one row."""
        target = self.lasting_row() if refreshed else self._scratch_row()
        while len(operands) > 2 and operation != "if":
            self.instruction(operation, operands[0], operands[1], target=target, refreshed=refreshed)
            operands[:2] = [target]
        return self.instruction(operation, *operands, target=target, refreshed=refreshed)

    def _scratch_row(self) -> int:
        self._scratch_in_use += 1
        self._scratch_rows = max(self._scratch_rows, self._scratch_in_use)
        return _FIRST_SCRATCH - self._scratch_in_use

    def instruction(
        self, operation: str, *operands: int, target: int | None = None, refreshed: bool = False
    ) -> int:
        """Append one instruction, and return its target: by default, a new scratch row."""
        target = self._scratch_row() if target is None else target
        (self.refresh if refreshed else self.code).append((OPCODE[operation], target, *operands, 0, 0)[:5])
        return target

    @property
    def size(self) -> int:
        return self.one + len(self.constants) + self._scratch_rows + self._lasting_rows

    def placed(self, values: object) -> np.ndarray:
        """`values` as a table for the kernels, with each negative row at its final place."""
        rows = np.asarray(values, np.int64)
        rows = np.where(rows < _FIRST_SCRATCH, rows - _FIRST_SCRATCH - self._lasting_rows, rows)
        return np.where(rows < 0, rows + self.size, rows).astype(np.uint32)

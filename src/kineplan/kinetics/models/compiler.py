"""From rate laws and events to the tables of a `Network`.

An output that sums many counts and that many rates read, such as the infected of all patches, is *shared*.
Written out, it would make every event work out every rate. So it has a row of its own and a *bracket* around
its value. Its readers are thinned, with bounds that hold until it leaves the bracket (Thanh, Priami and
Zunino 2014).
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from scipy import sparse

from kineplan.errors import InputError
from kineplan.kinetics.models import network
from kineplan.kinetics.models.definition import Event, Reaction
from kineplan.kinetics.models.expressions import Tree, apply, factors_of, names, product, walk
from kineplan.kinetics.models.intervals import Interval, tree_bounds
from kineplan.kinetics.models.network import BEGIN, END, FACTOR, FIRST, OFFSET, SECOND, SHARE, SHARE_END
from kineplan.kinetics.models.programs import Programs
from kineplan.kinetics.models.time_dependence import ALARM_TIME, SMOOTH_TIME

MAX_ORDER = 20
_BRACKET = "(bracket)"


class Compiler:
    """Gathers a model's laws, and then lays out its tables.

    `state` gives the row of each of the `species` and of each parameter that varies. `events` are those with
    a condition to watch. `levels` names the species that need not be whole numbers.
    """

    def __init__(
        self,
        state: dict[str, int],
        species: int,
        reactions: int,
        events: Sequence[Event] = (),
        levels: Collection[str] = (),
    ) -> None:
        self.state = state
        self.species = species
        self.events = events
        self.levels = levels
        self.width = len(state) + len(events)  # Each event remembers whether its condition held.
        self.programs = programs = Programs(state, species, self.width)
        programs.rows[SMOOTH_TIME] = programs.rows[ALARM_TIME] = programs.lasting_row()
        programs.rows[_BRACKET] = programs.lasting_row()
        programs.fast |= {SMOOTH_TIME, ALARM_TIME}
        self.coefficients: dict[Tree, list[int]] = defaultdict(list)
        self.scale = np.ones(reactions)
        self.smooth: dict[Tree, Interval] = {}  # Each function of time, and the names of its bounds.
        self.shared: dict[str, Tree] = {}
        self.shared_readers: dict[str, list[int]] = defaultdict(list)
        self._laws = np.zeros((reactions, 8), np.int64)
        self._laws[:, [FIRST, SECOND]] = programs.one
        self._reads = [np.zeros((0, 2), np.int64)]  # Pairs of a reaction and a row that it reads.

    def share(self, name: str, tree: Tree) -> None:
        """Give an output a row and a bracket. Call this before any formula that reads it."""
        programs = self.programs
        self.shared[name] = tree
        programs.rows[name] = programs.emit_refreshed(("*", tree, 1.0))
        programs.fast.add(name)
        margin = ("*", apply("abs", name), _BRACKET)
        for end, operation in zip(_bracket(name), "-+", strict=True):
            programs.rows[end] = programs.emit_refreshed((operation, name, margin))

    def mass_action(self, reactants: sparse.csr_array) -> None:
        """Set the laws of all reactions at once, from a reactions × species matrix."""
        laws = self._laws
        order = reactants.sum(axis=1)
        start = reactants.indptr
        simple = np.flatnonzero((order == 1) | (order == 2))
        laws[simple, FIRST] = reactants.indices[start[simple]]
        pairs = np.flatnonzero(order == 2)
        laws[pairs, SECOND] = reactants.indices[start[pairs + 1] - 1]
        alike = pairs[laws[pairs, FIRST] == laws[pairs, SECOND]]
        laws[alike, OFFSET] = 1
        self.scale[alike] = 0.5
        self._reads.append(np.column_stack(reactants.nonzero()))
        species = list(self.state)
        for v in np.flatnonzero(order > 2).tolist():
            span = slice(start[v], start[v + 1])
            terms = zip(reactants.indices[span], reactants.data[span], strict=True)
            self.reaction(v, Reaction("", {species[m]: int(n) for m, n in terms}, {}, 1.0, True, ""))

    def reaction(self, v: int, reaction: Reaction) -> None:
        """Set the law of reaction number `v`."""
        factors, true_share = self._bounded(v, factors_of(reaction.rate))
        for name, count in reaction.reactants.items():
            used = count - reaction.products.get(name, 0)
            if reaction.mass_action:
                if count > MAX_ORDER:
                    raise InputError(f"Mass action takes at most {MAX_ORDER} of one species, not {count}.")
                factors += [name, *(("-", name, float(k)) for k in range(1, count))]
                self.scale[v] /= math.factorial(count)
            elif used > 0 and not self._vanishes(factors, name, used):
                factors = [
                    ("if", ("<", name, float(used)), 0.0, product(self._without_constants(v, factors)))
                ]
        factors = self._without_constants(v, factors)
        read = [self.state[name] for name in names(("*", *factors)) if name in self.state]
        self._reads.append(np.array([(v, row) for row in read], np.int64).reshape(-1, 2))
        law = self._laws[v]
        law[BEGIN] = self.programs.begin()
        self._emit_law(law, factors)
        law[END] = self.programs.begin()
        if true_share is not None:
            law[SHARE] = self.programs.emit(true_share, hoist=True)
        law[SHARE_END] = len(self.programs.code)

    def _bounded(self, v: int, factors: list[Tree]) -> tuple[list[Tree], Tree | None]:
        """The factors of a bound that is steady between events, and the true rate's share of that bound."""
        steady: list[Tree] = []
        moving: list[Tree] = []
        for factor in factors:
            read = names(factor)
            shared = [name for name in read if name in self.shared]
            for name in shared:
                self.shared_readers[name].append(v)
            (moving if shared or SMOOTH_TIME in read else steady).append(factor)
        if not moving:
            return factors, None
        low, high = tree_bounds(product(moving), self._interval_of)
        bound = ("max", ("-", 0.0, low), high)  # Of its size, so that a negative rate is proposed and found.
        return [*steady, bound], ("/", product(moving), bound)

    def _interval_of(self, tree: Tree) -> Interval | None:
        if isinstance(tree, str) and tree in self.shared:
            return _bracket(tree)
        if [name for name in names(tree) if name in self.programs.rows] == [SMOOTH_TIME]:
            return self.smooth.setdefault(tree, _bracket(f"term {len(self.smooth)}"))
        return None

    def _without_constants(self, v: int, factors: list[Tree]) -> list[Tree]:
        """Move the factors that do not depend on the state into c_v, and return the others."""
        formulas: list[Tree] = []
        varying: list[Tree] = []
        numbers = 1.0
        for factor in factors:
            if isinstance(factor, float):
                numbers *= factor
            else:
                (varying if self.programs.varies(factor) else formulas).append(factor)
        self.scale[v] *= numbers
        if formulas:
            self.coefficients[product(formulas)].append(v)
        return varying

    def _vanishes(self, factors: list[Tree], name: str, used: int) -> bool:
        """Whether a law is plainly zero while there are fewer than `used` of species `name`."""
        for factor in factors:  # 0/0 is NaN, as in S·I/N once nobody is left.
            divisions = [node for node in walk(factor) if isinstance(node, tuple) and node[0] == "/"]
            read = names(factor)
            bounded = any(end in read for shared in self.shared for end in _bracket(shared))
            if divisions and (bounded or (factor[0] == "/" and name in read)):
                return False
        return name in factors and all(("-", name, float(k)) in factors for k in range(1, used))

    def _emit_law(self, law: np.ndarray, factors: list[Tree]) -> None:
        programs = self.programs
        slow = [factor for factor in factors if not programs.is_fast(factor)]
        fast = [factor for factor in factors if programs.is_fast(factor)]
        counts = [self.state.get(factor, self.species) < self.species for factor in fast]
        if len(fast) == 2 and counts[0] and fast[1] == ("-", fast[0], 1.0) and fast[0] not in self.levels:
            law[[FIRST, SECOND, OFFSET]] = self.state[fast[0]], self.state[fast[0]], 1
        elif len(fast) <= 2 and all(counts):
            law[: len(fast)] = [self.state[name] for name in fast]
        else:
            whole = _with_divisions([product(slow), *fast] if slow else fast)
            law[FIRST] = programs.emit(whole, hoist=True)
            return
        if slow:
            factor = _with_divisions(slow)
            law[FACTOR] = programs.emit_refreshed(("if", ("<", factor, 0.0), math.nan, factor))

    def finish(
        self, change: sparse.csr_array, timed: Sequence[Event] = (), alarms: Iterable[Tree] = ()
    ) -> network.Network:
        """The tables, given each reaction's net change of each species, the timed events and the alarms."""
        programs = self.programs
        due = programs.lasting_row()
        timed_code = [self._emit_timed(event, due) for event in timed]
        triggers = [*self._emit_triggers(alarms), programs.rows[SMOOTH_TIME], programs.rows[_BRACKET], due]
        totals = [name for name, tree in self.shared.items() if self._is_total(tree)]
        rows = np.array([*range(self.species), *(programs.rows[name] for name in totals)])
        if totals:
            change = sparse.hstack([change, change @ self._membership(totals)], format="csr")
            change.eliminate_zeros()
        reaction, row = np.concatenate(self._reads).T
        readers = sparse.csr_array((np.ones(len(row)), (row, reaction)), (programs.size, len(self._laws)))
        return network.Network(
            laws=programs.placed(self._laws),
            code=programs.placed(programs.code + programs.refresh).reshape(-1, 5),
            change_start=programs.placed(change.indptr),
            change_species=programs.placed(rows[change.indices]),
            change_amount=change.data.astype(float),
            reader_start=programs.placed(readers.indptr),
            readers=programs.placed(readers.indices),
            triggers=programs.placed(triggers),
            timed=programs.placed(timed_code).reshape(-1, 3),
            width=self.width,
            size=programs.size,
            smooth=bool(self.smooth),
        )

    def _is_total(self, tree: Tree) -> bool:
        """Whether a formula is a plain sum of counts, which each reaction can change as it does a count."""
        return tree[0] == "+" and all(self.state.get(term, self.species) < self.species for term in tree[1:])

    def _membership(self, totals: list[str]) -> sparse.csr_array:
        pairs = [(self.state[term], i) for i, name in enumerate(totals) for term in self.shared[name][1:]]
        return sparse.csr_array((np.ones(len(pairs)), np.transpose(pairs)), (self.species, len(totals)))

    def _emit_assigned(self, name: str, tree: Tree) -> int:
        """The row of a value to assign: never a row of the state, which another assignment may change."""
        if self.state[name] >= self.species:
            return self.programs.emit(("*", tree, 1.0))
        return self.programs.emit(("max", 0.0, tree if name in self.levels else ("floor", ("+", tree, 0.5))))

    def _emit_timed(self, event: Event, due: int) -> tuple[int, int, int]:
        programs = self.programs
        begin = programs.begin()
        values = {}
        for name, tree in event.assignments.items():
            values[name] = row = programs.lasting_row()
            programs.instruction("if", due, self._emit_assigned(name, tree), row, target=row)
        middle = programs.begin()
        for name, value in values.items():
            programs.instruction("if", due, value, self.state[name], target=self.state[name])
        return begin, middle, len(programs.code)

    def _emit_triggers(self, alarms: Iterable[Tree]) -> list[int]:
        """The entries of `Network.triggers` from TEST to ALARM."""
        programs = self.programs
        test = programs.begin()
        fired = programs.emit(0.0)
        for name, tree in self.shared.items():
            if not self._is_total(tree):
                programs.instruction("*", programs.emit(tree), programs.one, target=programs.rows[name])
            low, high = _bracket(name)
            outside = programs.emit(("+", ("<", name, low), ("<", high, name)))
            fired = programs.instruction("+", fired, outside)
        rising = []
        for held, event in enumerate(self.events, len(self.state)):
            holds = programs.emit(apply("!=", event.condition, 0.0))
            rising.append(programs.instruction("<", held, holds))
            programs.instruction("*", holds, programs.one, target=held)
            fired = programs.instruction("+", fired, rising[-1])
        pending = [("if", ("<", ALARM_TIME, time), time, math.inf) for time in alarms]
        alarm = programs.emit(math.inf)
        if pending:
            earliest = programs.emit(("min", math.inf, *pending))
            alarm = programs.instruction("*", earliest, programs.one, target=programs.lasting_row())
        assign = len(programs.code)
        assignments = [
            (rises, self._emit_assigned(name, tree), self.state[name])
            for rises, event in zip(rising, self.events, strict=True)
            for name, tree in event.assignments.items()
        ]
        for rises, value, row in assignments:
            programs.instruction("if", rises, value, row, target=row)
        refresh = len(programs.code)
        return [test, assign, refresh, refresh + len(programs.refresh), fired, alarm]


def _bracket(name: str) -> Interval:
    return Interval(f"(low {name})", f"(high {name})")


def _with_divisions(factors: list[Tree]) -> Tree:
    """The product of `factors`, in which each 1/x divides the factor before it, to save an instruction."""
    joined: list[Tree] = []
    for factor in factors:
        divides = joined and isinstance(factor, tuple) and factor[:2] == ("/", 1.0)
        joined.append(("/", joined.pop(), factor[2]) if divides else factor)
    return product(joined)

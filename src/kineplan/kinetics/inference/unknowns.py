"""The values that a fit looks for, as part of each particle's state.

The model is compiled once more with a column for each unknown. One call of a kernel then simulates particles
that all have different parameters, wherever those appear: in rates, in events or in initial counts. Searches
and samplers move on an unbounded *scale*: the logarithm above one bound, and the logit between two.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logit

from kineplan.errors import InputError
from kineplan.kinetics.inference.free_parameters import (
    Chosen,
    Control,
    form_of,
    in_form,
    listed,
    within_bounds,
)
from kineplan.kinetics.inference.likelihood import Likelihood, tied
from kineplan.kinetics.inference.observations import Observations
from kineplan.kinetics.models.checks import require
from kineplan.kinetics.models.definition import Definition, PoissonStart, in_order
from kineplan.kinetics.models.expressions import factors_of, names
from kineplan.kinetics.models.model import Model
from kineplan.kinetics.models.schedule import Schedule

MAX_UNKNOWNS = 500


class Unknowns:
    """`labels`, `start`, `low` and `high` have an entry for each value; `places` slices them by name.

    `carrier` is the model whose state holds them.
    """

    def __init__(
        self, model: Model, chosen: Chosen, observations: Observations, start: float, end: float
    ) -> None:
        self.model = model
        self._forms: dict[str, Any] = {}
        self.places: dict[str, slice] = {}
        self.labels: list[str] = []
        bounded = []
        for control in listed(chosen):
            form = self._forms[control.name] = self._form(control, start, end)
            bounded.append(within_bounds(form, control))
            size = bounded[-1].shape[1]
            self.places[control.name] = slice(len(self.labels), len(self.labels) + size)
            indices = np.ndindex(np.shape(form.values if isinstance(form, Schedule) else form))
            self.labels += [f"{control.name}{list(index) or ''}" for index in indices]
        if len(self.labels) > MAX_UNKNOWNS:
            raise InputError(
                f"These are {len(self.labels):,} values to fit, and the limit is {MAX_UNKNOWNS}."
            )
        self.start, self.low, self.high = np.hstack(bounded)
        # A count, or a parameter that events assign, changes. Its first value is then a parameter of its own.
        self._carried = [f"{name}(0)" if name in model.columns else name for name in self.labels]
        self.carrier = self.carrying(model)
        self.likelihood = tied(observations, self.carrier)
        self._narrow_bounds()
        self._columns = [self.carrier.structure.column[name] for name in self._carried]
        self._find_uses()
        self._unit = np.where(self.start == 0, 1, abs(self.start))

    def _form(self, control: Control, start: float, end: float) -> Any:
        model = self.model
        name = control.name
        require(name, [*model.parameters, *model.species], "a parameter or a species of the model")
        value = model.parameters.get(name)
        if value is None:
            value = model.initial_state.row[model.structure.column[name]]
        form = form_of(value, control, start, end)
        if name in model.columns and isinstance(form, Schedule):
            raise InputError(f"Only the first value of {name} can be fitted, not one for each span.")
        first = form.values if isinstance(form, Schedule) else form
        if np.any((first <= np.asarray(control.low)) & np.isinf(control.high)):
            raise InputError(f"Start {name} above {np.max(control.low):g}, or give it two bounds.")
        return form

    def carrying(self, model: Model) -> Model:
        """`model`, compiled with the unknowns in its state. It may have more than the fitted one."""
        written = model.definition()
        for name, place in self.places.items():
            if name not in written.initial and name not in written.parameters:  # Only observations read it.
                written.parameters[name] = 0.0
            carried = self._carried[place]
            written.formulas.pop(name, None)
            written.parameters |= zip(carried, self.start[place], strict=True)
            written.per_run += carried
            if carried == [f"{name}(0)"]:
                written.formulas[name] = carried[0]
            elif carried != [name]:
                self._spread(written, name, carried)
        if model.structure.from_arrays and "rates" not in self.places:
            self._fix_rates(written)
        following = set(written.per_run)
        for name, tree in in_order(written.formulas).items():
            if not names(tree).isdisjoint(following):
                following.add(name)
                written.per_run += [name] * (name in written.parameters)
        return Model(written)

    def _spread(self, written: Definition, name: str, carried: list[str]) -> None:
        """Define a schedule, or the constants of a model from arrays, by one parameter for each value."""
        form = self._forms[name]
        del written.parameters[name]
        if not isinstance(form, Schedule):
            return
        piece = f"(piece of {name})"
        written.parameters[piece] = Schedule(form.times, np.arange(len(form.times)), form.period)
        for v, values in enumerate(np.reshape(carried, (len(form.times), -1)).T.tolist()):
            terms = [("*", ("==", piece, float(i)), value) for i, value in enumerate(values)]
            written.outputs[f"{name}[{v}]" if form.values.ndim > 1 else name] = ("+", 0.0, *terms)

    @staticmethod
    def _fix_rates(written: Definition) -> None:
        rates = written.parameters.pop("rates")
        for v in range(len(written.reactions)):
            scheduled = isinstance(rates, Schedule)
            value = Schedule(rates.times, rates.values[:, v], rates.period) if scheduled else rates[v]
            written.parameters[f"rates[{v}]"] = value

    def _narrow_bounds(self) -> None:
        """Keep counts, rate constants and the parameters of observations where they have a meaning."""
        rates = [reaction.rate for reaction in self.carrier.definition().reactions]
        factors = {factor for rate in rates for factor in factors_of(rate)}
        for name, place in self.places.items():
            if name in factors or name in self.model.species:
                self.low[place] = np.maximum(self.low[place], 0)
        for observation in self.likelihood.observations if isinstance(self.likelihood, Likelihood) else ():
            for limits, text in zip(observation.limits, observation.parameters, strict=False):
                if isinstance(text, str) and text.strip() in self.places:
                    place = self.places[text.strip()]
                    self.low[place] = np.maximum(self.low[place], 0)
                    self.high[place] = np.minimum(self.high[place], limits.highest)

    def _find_uses(self) -> None:
        """Find the unknowns that act all the time, and refuse one that does not act at all."""
        written = self.carrier.definition()
        rates = names(("+", *(reaction.rate for reaction in written.reactions), *written.outputs.values()))
        ongoing = rates | (self.likelihood.names if isinstance(self.likelihood, Likelihood) else set())
        assigned = {name for event in written.events for name in event.assignments}
        conditions = names(("+", *(event.condition for event in written.events)))
        ongoing |= names(("+", *(tree for event in written.events for tree in event.assignments.values())))
        changing = {*written.initial, *assigned}
        self._derived = {}
        for name, tree in written.formulas.items():
            if name in written.per_run and name not in changing and names(tree).isdisjoint(changing):
                self._derived[name] = tree
        for name, tree in reversed(self._derived.items()):
            ongoing |= names(tree) if name in ongoing else set()
        used = ongoing | conditions | names(("+", *written.formulas.values()))
        if unused := [name for name in self._carried if name not in used]:
            if isinstance(self.likelihood, Likelihood):
                raise InputError(f"Neither the model nor the observations depend on {unused[0]}.")
            raise InputError(f"The model does not depend on {unused[0]}.")
        self._ongoing = np.array([name in ongoing and name not in conditions for name in self._carried])

    def acting(self, start: float, end: float) -> np.ndarray:
        """Which unknowns may be given new values for the time from `start` to `end`."""
        acting = self._ongoing.copy()
        for name, form in self._forms.items():
            if isinstance(form, Schedule):
                steps = form.changes(start, end)
                pieces = form.piece([start, *steps[steps < end]])
                acting[self.places[name]] &= np.isin(np.indices(form.values.shape)[0].ravel(), pieces)
        return acting

    def by_name(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Particles × unknowns, as `Model.states` takes them."""
        return dict(zip(self._carried, values.T, strict=True))

    def write(self, states: np.ndarray, values: np.ndarray) -> None:
        """Give running particles other values."""
        states[:, self._columns] = values
        for name, tree in self._derived.items():
            states[:, self.carrier.structure.column[name]] = self.carrier.evaluate(tree, states, 0.0)

    def parameters(self, values: np.ndarray) -> dict[str, Any]:
        """One value for each label, as the numbers, counts and schedules of each name."""
        values = self.rounded(values)
        return {name: in_form(form, values[self.places[name]]) for name, form in self._forms.items()}

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """`values`, with whole numbers for counts. The last axis is the unknowns."""
        return np.where([self._is_count(label) for label in self.labels], np.rint(values), values)

    def _is_count(self, name: str) -> bool:
        return (
            name in self.model.species
            and name not in self.model.structure.levels
            and not self._is_drawn(name)
        )

    def _is_drawn(self, name: str) -> bool:
        return bool(self.model.initial_state.drawn[self.model.structure.column[name]])

    def applied(self, model: Model, values: np.ndarray) -> Model:
        """`model` with one value for each label."""
        found = self.parameters(values)
        counts = {name: found.pop(name) for name in self.places if name in model.species}
        initial = {name: PoissonStart(n) if self._is_drawn(name) else n for name, n in counts.items()}
        return model.with_parameters(**found).replace(initial=initial)

    def vector(self, given: Mapping[str, Any]) -> np.ndarray:
        """The starting values, with those `given` by name in their place."""
        values = self.start.copy()
        for name, value in given.items():
            require(name, self.places, "fitted")
            values[self.places[name]] = value.values.ravel() if isinstance(value, Schedule) else value
        if not ((self.low <= values) & (values <= self.high)).all():
            raise InputError(f"The start {dict(given)} is not within the bounds.")
        return values

    def natural(self, scaled: np.ndarray) -> np.ndarray:
        """Values from their unbounded scale. The last axis is the unknowns."""
        values = np.empty_like(scaled)
        for i, (low, high) in enumerate(zip(self.low.tolist(), self.high.tolist(), strict=True)):
            z = scaled[..., i]
            if low > -np.inf:
                values[..., i] = low + ((high - low) * expit(z) if high < np.inf else np.exp(z))
            else:
                values[..., i] = high - np.exp(-z) if high < np.inf else z * self._unit[i]
        return values

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `natural`. A value on a bound is moved inside."""
        with np.errstate(all="ignore"):
            above = values - self.low
            below = self.high - values
            cases = [above + below < np.inf, above < np.inf, below < np.inf]
            z = np.select(
                cases, [logit(above / (above + below)), np.log(above), -np.log(below)], values / self._unit
            )
        return np.nan_to_num(z, nan=0, posinf=3, neginf=-3)

    def log_slope(self, scaled: np.ndarray) -> np.ndarray:
        """The log-determinant of the derivative of `natural`, up to a constant."""
        above = self.low > -np.inf
        below = self.high < np.inf
        slopes = [log_expit(scaled) + log_expit(-scaled), scaled, -scaled]
        return np.select([above & below, above, below], slopes, 0).sum(axis=-1)

"""How data depend on the state: p(y | x), a product over what is observed (equation 8)."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, xlog1py, xlogy

from kineplan.errors import InputError
from kineplan.kinetics.models.expressions import names, parse

Observed = str | Sequence[str | int] | Mapping[str, str | int] | np.ndarray
Setting = ArrayLike | str  # A number, one for each measurement, or an expression in the model's parameters.


class Limits(NamedTuple):
    """The values that one of a law's parameters may take."""

    what: str
    highest: float = math.inf
    may_be_zero: bool = False

    def hold(self, values: np.ndarray) -> np.ndarray:
        above = values >= 0 if self.may_be_zero else values > 0
        return above & (values <= self.highest) & (values < math.inf)

    def check(self, values: np.ndarray) -> None:
        if not self.hold(values).all():
            lowest = "at least 0" if self.may_be_zero else "above 0"
            highest = f" and at most {self.highest:g}" if self.highest < math.inf else ""
            raise InputError(f"{self.what} must be {lowest}{highest}, not {values[~self.hold(values)][0]:g}.")


class Observation:
    """Noisy, independent measurements `of` species, of expressions in them, or of columns of the state.

    A mapping gives each a label of its own in the data, as in `{"cases": "I + E"}`. Each of `parameters` is a
    number, one for each measurement, or an expression in the model's parameters, which can then be fitted.

    For a law of your own, pass `log_density(hidden, seen, *parameters)`. It gets particles × measurements,
    and each one's value and parameters, with the missing ones left out. It returns particles × measurements.
    To forecast reports, also pass `draw(rng, hidden, *parameters)`, which returns random measurements.
    """

    counts_only = False
    limits: ClassVar[tuple[Limits, ...]] = ()

    def __init__(
        self,
        of: Observed,
        log_density: Callable[..., np.ndarray],
        *parameters: Setting,
        draw: Callable[..., np.ndarray] | None = None,
    ) -> None:
        of = [of] if isinstance(of, str) else of
        self.labels = [str(label) for label in of]
        self.sources = list(of.values() if isinstance(of, Mapping) else of)
        self.log_density = log_density
        self.draw = draw
        count = len(self.labels)
        try:
            self.parameters: list[Any] = [
                p if isinstance(p, str) else np.broadcast_to(np.asarray(p, float), count) for p in parameters
            ]
        except ValueError:
            raise InputError(f"Give one number, or one for each of the {count} measurements.") from None
        for limits, values in zip(self.limits, self.parameters, strict=False):
            if not isinstance(values, str):
                limits.check(values)


Observations = Observation | Sequence[Observation] | Callable[[np.ndarray, Any, float], np.ndarray]


def named_in(observations: Observations | None) -> set[str]:
    """The names in the parameters of these observations."""
    listed = [observations] if isinstance(observations, Observation) else observations
    if not isinstance(listed, Sequence):
        return set()
    texts = [text for one in listed for text in one.parameters if isinstance(text, str)]
    return {name for text in texts for name in names(parse(text))}


class Binomial(Observation):
    """Probes: each individual is seen with probability `share`."""

    counts_only = True
    limits = (Limits("The share of a binomial observation", 1),)

    def __init__(self, of: Observed, share: Setting) -> None:
        super().__init__(of, _binomial, share, draw=_draw_binomial)


class Poisson(Observation):
    """Counts whose mean is `scale` times the hidden value, plus a `background`."""

    counts_only = True
    limits = (
        Limits("The scale of a Poisson observation"),
        Limits("The background of a Poisson observation", may_be_zero=True),
    )

    def __init__(self, of: Observed, scale: Setting = 1.0, background: Setting = 0.0) -> None:
        super().__init__(of, _poisson, scale, background, draw=_draw_poisson)


class NegativeBinomial(Observation):
    """Counts with mean m = `scale` × hidden value + `background`, and variance m + m² / `size`.

    `scale` is the reporting rate. `size` is the dispersion k: the larger, the closer to Poisson.
    """

    counts_only = True
    limits = (
        Limits("The scale of a negative binomial observation"),
        Limits("The size of a negative binomial observation"),
        Limits("The background of a negative binomial observation", may_be_zero=True),
    )

    def __init__(self, of: Observed, scale: Setting, size: Setting, background: Setting = 0.0) -> None:
        super().__init__(of, _negative_binomial, scale, size, background, draw=_draw_negative_binomial)


class Gaussian(Observation):
    """The hidden value plus normal noise with the standard deviation `sd`."""

    limits = (Limits("The sd of a Gaussian observation"),)

    def __init__(self, of: Observed, sd: Setting) -> None:
        super().__init__(of, _gaussian, sd, draw=_draw_gaussian)


def _binomial(hidden: np.ndarray, seen: np.ndarray, share: np.ndarray) -> np.ndarray:
    unseen = np.maximum(hidden - seen, 0)
    ways = gammaln(hidden + 1) - gammaln(seen + 1) - gammaln(unseen + 1)
    return np.where(hidden < seen, -np.inf, ways + xlogy(seen, share) + xlog1py(unseen, -share))


def _draw_binomial(rng: np.random.Generator, hidden: np.ndarray, share: np.ndarray) -> np.ndarray:
    return rng.binomial(np.rint(hidden).astype(np.int64), share)


def _poisson(hidden: np.ndarray, seen: np.ndarray, scale: np.ndarray, background: np.ndarray) -> np.ndarray:
    mean = hidden * scale + background
    return xlogy(seen, mean) - mean - gammaln(seen + 1)


def _draw_poisson(
    rng: np.random.Generator, hidden: np.ndarray, scale: np.ndarray, background: np.ndarray
) -> np.ndarray:
    return rng.poisson(hidden * scale + background)


def _negative_binomial(
    hidden: np.ndarray, seen: np.ndarray, scale: np.ndarray, size: np.ndarray, background: np.ndarray
) -> np.ndarray:
    mean = hidden * scale + background
    size = np.minimum(size, 1e9)  # Poisson by then, and beyond it the difference below loses its digits.
    ways = gammaln(seen + size) - gammaln(size) - gammaln(seen + 1)
    return ways - size * np.log1p(mean / size) + xlogy(seen, mean / (mean + size))


def _draw_negative_binomial(
    rng: np.random.Generator, hidden: np.ndarray, scale: np.ndarray, size: np.ndarray, background: np.ndarray
) -> np.ndarray:
    return rng.poisson(rng.gamma(size, (hidden * scale + background) / size))


def _gaussian(hidden: np.ndarray, seen: np.ndarray, sd: np.ndarray) -> np.ndarray:
    return -0.5 * ((hidden - seen) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


def _draw_gaussian(rng: np.random.Generator, hidden: np.ndarray, sd: np.ndarray) -> np.ndarray:
    return rng.normal(hidden, sd)

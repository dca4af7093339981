"""Figures of simulations, filters, fits, forecasts and policies of reaction networks."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kineplan.kinetics import Ensemble, Filtered, Fit, Forecast, Moments, Policy, Posterior, Profile, Schedule
from kineplan.report.charts import goes, in_words, number
from kineplan.report.headings import add_answer

_MAX_PANELS = 12
_NAMED = 3
"""The most values that the answer above a figure gives."""
_BEFORE = "0.55"
_AFTER = "C0"
_FORECAST = "C1"


def moments_figure(result: Moments | Ensemble) -> Figure:
    """The mean, with a band of one standard deviation, of each of the 12 series that vary most."""
    result = result.moments if isinstance(result, Ensemble) else result
    shown = _liveliest(result.mean)
    ends = [
        f"{result.names[i]} is {_value(result.mean[-1, i], 3)}"
        + (f" ± {_value(result.sd[-1, i], 2)}" if result.sd[-1, i] > 0 else "")
        for i in _liveliest(result.mean, _NAMED)
    ]
    page, panels = _page([result.names[i] for i in shown], f"At time {result.times[-1]:g}, {in_words(ends)}.")
    page.supxlabel("Mean ± standard deviation", fontsize="medium")
    for panel, i in zip(panels, shown, strict=True):
        _moments(panel, result, i, _AFTER)
    return page


def filter_figure(
    result: Filtered, observed: Mapping[str, np.ndarray] | None = None, forecast: Ensemble | None = None
) -> Figure:
    """The estimate and its central 90%, with `observed` values by name at its times, and a forecast."""
    shown = _liveliest(result.mean, _MAX_PANELS - 1)
    ends = [
        _estimate(result.names[i], result.low[-1, i], result.mean[-1, i], result.high[-1, i])
        for i in _liveliest(result.mean, _NAMED)
    ]
    title = f"At time {result.times[-1]:g}, {in_words(ends)}."
    page, panels = _page([*(result.names[i] for i in shown), "Effective sample size"], title)
    for panel, i in zip(panels, shown, strict=False):
        _band(panel, result.times, result.mean[:, i], result.low[:, i], result.high[:, i], _AFTER, "estimate")
        if observed and result.names[i] in observed:
            panel.plot(result.times, observed[result.names[i]], "k.", markersize=4, label="observed")
        if forecast:
            low, high = np.quantile(forecast.counts[:, :, i], [0.05, 0.95], axis=0)
            _band(panel, forecast.times, forecast.moments.mean[:, i], low, high, _FORECAST, "forecast")
    panels[-1].plot(result.times, result.effective_size, color=_BEFORE)
    panels[-1].set_ylim(bottom=0)
    _legend(page, panels, f"Mean and central 90%; log-likelihood {result.log_likelihood:.2f}")
    return page


def policy_figure(policy: Policy) -> Figure:
    """The reward by epoch, the rates found, and the mean counts before and after."""
    controls = [name for name, value in policy.parameters.items() if np.ndim(_values(value)) <= 1][:5]
    shown = _liveliest(np.vstack([policy.before.mean, policy.after.mean]), _MAX_PANELS - 1 - len(controls))
    titles = ["Expected reward", *controls, *(policy.after.names[i] for i in shown)]
    gain = goes(_value(policy.rewards[0], 6), _value(policy.reward, 6))
    page, panels = _page(titles, f"With the controls that were found, the expected reward {gain}.")
    margin = 2 * policy.standard_errors
    _by_epoch(panels[0], policy.rewards)
    panels[0].fill_between(range(len(margin)), policy.rewards - margin, policy.rewards + margin, alpha=0.2)
    for panel, name in zip(panels[1:], controls, strict=False):
        if isinstance(policy.parameters[name], Schedule):
            times = policy.after.times
            for values, colour in (policy.parameter_history[0], _BEFORE), (policy.parameters, _AFTER):
                panel.stairs(values[name](times[:-1]), times, baseline=None, color=colour, linewidth=1.5)
        else:
            _by_epoch(panel, [values[name] for values in policy.parameter_history])
    for panel, i in zip(panels[1 + len(controls) :], shown, strict=True):
        _moments(panel, policy.before, i, _BEFORE, "before")
        _moments(panel, policy.after, i, _AFTER, "after")
    _legend(page, panels, "Counts: mean ± standard deviation. Reward: ± 2 standard errors.")
    return page


def fit_figure(result: Fit, profiles: Sequence[Profile] = ()) -> Figure:
    """The log-likelihood of each start by epoch, the values of the best start, and any `profiles`."""
    profiles = profiles[: _MAX_PANELS - 1]
    names = list(result.parameters)[: _MAX_PANELS - 1 - len(profiles)]
    titles = ["Log-likelihood", *names, *(f"Profile of {one.name}" for one in profiles)]
    found = [f"{name} = {_value(value)}" for name, value in zip(result.labels, result.estimates, strict=True)]
    page, panels = _page(titles, f"The likeliest fit has {_first_few(found)}; {result.verdict}.")
    _by_epoch(panels[0], result.traces)
    panels[0].set_ylim(bottom=max(panels[0].get_ylim()[0], result.log_likelihood - 50))
    for panel, name in zip(panels[1:], names, strict=False):
        _by_epoch(panel, [np.ravel(_values(values[name]))[:50] for values in result.parameter_history])
    for panel, one in zip(panels[1 + len(names) :], profiles, strict=True):
        grid, curve = one.curve
        near = (grid[0] <= one.values) & (one.values <= grid[-1])
        panel.plot(one.values[near], one.log_likelihoods[near], "k.")
        panel.plot(grid, curve, color=_AFTER)
        panel.axvspan(max(one.low, grid[0]), min(one.high, grid[-1]), color=_AFTER, alpha=0.1, linewidth=0)
        panel.set_xlabel(f"{one.level:.0%} from {one.low:.4g} to {one.high:.4g}")
    return page


def posterior_figure(result: Posterior) -> Figure:
    """The draws of each chain, with R-hat and the effective size, for up to 12 unknowns."""
    names = list(result.draws)[:_MAX_PANELS]
    titles = [f"{n}: R-hat {result.r_hat[n]:.2f}, size {result.effective_size[n]:.0f}" for n in names]
    found = [_estimate(name, *np.quantile(result[name], [0.05, 0.5, 0.95])) for name in result.draws]
    mixed = "have mixed" if result.mixed else "have not mixed"
    page, panels = _page(titles, f"Given the data, {_first_few(found)}. The chains {mixed}.")
    page.supxlabel("Median and central 90%. Each line is a chain.", fontsize="medium")
    for panel, name in zip(panels, names, strict=True):
        panel.plot(result[name].T, linewidth=0.6, alpha=0.8)
        panel.set_xlabel("draw")
    return page


def forecast_figure(result: Forecast) -> Figure:
    """The data, and the median and the central 50% and 90% of the fitted and of the future reports."""
    labels = result.labels[:_MAX_PANELS]
    answer = "The reports that the model gives, beside the data."
    if len(result.times):
        peaks = []
        for i, label in enumerate(labels):
            bands = np.quantile(result.reports[:, :, i], [0.05, 0.5, 0.95], axis=0)
            peak = bands[1].argmax()
            peaks.append(f"{_estimate(label, *bands[:, peak])} at time {result.times[peak]:g}")
        answer = f"At its highest in the forecast, {_first_few(peaks)}."
    page, panels = _page(labels, answer)
    for i, panel in enumerate(panels):
        if result.fitted and result.data is not None:
            _fan(panel, result.fitted.times, result.fitted.counts[:, :, i], _AFTER, "fit")
            panel.plot(result.fitted.times, result.data[:, i], "k.", markersize=5, label="data")
        if len(result.times):
            _fan(panel, result.times, result.reports[:, :, i], _FORECAST, "forecast")
    if len(panels) == 1:
        page.set_size_inches(8, 4.5)
    _legend(page, panels, "Reports: median, central 50% and 90%")
    return page


def _value(value: float, digits: int = 4) -> str:
    """With so many significant digits, but all of those before the point."""
    return number(value, ",.0f" if 10 ** (digits - 1) <= abs(value) < 1e12 else f",.{digits}g")


def _estimate(name: str, low: float, middle: float, high: float) -> str:
    if low == high:
        return f"{name} is {_value(middle, 3)}"
    return f"{name} is about {_value(middle, 3)} ({_value(low, 3)} to {_value(high, 3)})"


def _first_few(parts: list[str]) -> str:
    return in_words(parts) if len(parts) <= _NAMED + 1 else f"{', '.join(parts[:_NAMED])}, among others"


def _fan(panel: Axes, times: np.ndarray, runs: np.ndarray, colour: str, label: str) -> None:
    lowest, low, median, high, highest = np.quantile(runs, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0)
    if len(times) == 1:  # A band needs two times.
        panel.errorbar(times, median, [median - lowest, highest - median], fmt="o", color=colour, label=label)
        return
    panel.fill_between(times, lowest, highest, color=colour, alpha=0.15, linewidth=0)
    _band(panel, times, median, low, high, colour, label)


def _values(parameter: Any) -> Any:
    return parameter.values if isinstance(parameter, Schedule) else parameter


def _liveliest(means: np.ndarray, most: int = _MAX_PANELS) -> list[int]:
    return sorted(np.argsort(-np.ptp(np.nan_to_num(means, posinf=0, neginf=0), axis=0), kind="stable")[:most])


def _page(titles: Sequence[str], answer: str) -> tuple[Figure, list[Axes]]:
    columns = 2 if len(titles) == 4 else min(len(titles), 3)
    rows = -(-len(titles) // columns)
    page = Figure(figsize=(max(6, 3.8 * columns), 2.5 * rows + 0.8), layout="constrained")
    add_answer(page, answer)
    panels = [page.add_subplot(rows, columns, i + 1, xlabel="time") for i in range(len(titles))]
    for panel, title in zip(panels, titles, strict=True):
        panel.set_title(title[:45], parse_math=False, fontsize="medium")
        panel.spines[["top", "right"]].set_visible(False)
    return page, panels


def _band(panel: Axes, times: Any, mean: Any, low: Any, high: Any, colour: str, label: str | None) -> None:
    panel.fill_between(times, low, high, color=colour, alpha=0.2, linewidth=0)
    panel.plot(times, mean, color=colour, label=label)


def _moments(panel: Axes, result: Moments, i: int, colour: str, label: str | None = None) -> None:
    mean = result.mean[:, i]
    sd = result.sd[:, i]
    low = np.maximum(mean - sd, 0 if mean.min() >= 0 else -np.inf)
    _band(panel, result.times, mean, low, mean + sd, colour, label)


def _by_epoch(panel: Axes, values: Any) -> None:
    panel.plot(values, ".-", color=_AFTER)
    panel.set_xlabel("epoch")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))


def _legend(page: Figure, panels: Iterable[Axes], method: str) -> None:
    lines = {str(line.get_label()): line for panel in panels for line in panel.get_legend_handles_labels()[0]}
    page.legend(
        lines.values(), lines.keys(), loc="outside lower center", ncols=3, frameon=False, title=method
    )

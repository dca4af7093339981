"""Figures, an animation and result files for a swarm's episodes."""

from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.collections import Collection, EllipseCollection, LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Patch, Rectangle

from kineplan.errors import InputError
from kineplan.outputs import StrPath, output_folder, write_summary, write_table
from kineplan.report.charts import counted, number
from kineplan.report.headings import add_answer
from kineplan.swarm import Ball, Episodes
from kineplan.swarm.checks import whole
from kineplan.swarm.obstacles import Obstacle

OUTPUTS = ("trajectories.csv", "summary.json", "figure.png", "animation.gif")

_MAX_LINES = 300
_LONE_AGENT_EPISODES = 30
_FRAMES = 50
_ANIMATED = (2, 3)  # dimensions
_FAR = 1e3  # An infinite edge is drawn this many view widths away.


def write_results(
    run: Episodes, folder: StrPath, *, animate: bool = True, inputs: Iterable[StrPath] = ()
) -> None:
    """Write the trajectories, the summary and a figure, and in two or three dimensions an animation.

    run: the episodes.
    folder: where the files go. It is made if need be.
    animate: False skips the animation, which takes some seconds.
    inputs: files that must not be overwritten.
    """
    with output_folder(folder, inputs=inputs) as scratch:
        write_table(run.trajectories(), scratch / "trajectories.csv")
        write_summary(run.summary(), scratch / "summary.json")
        figure(run).savefig(scratch / "figure.png", dpi=130)
        if animate and run.problem.targets.shape[1] in _ANIMATED:
            animation(run).save(scratch / "animation.gif", writer="pillow", dpi=80)


def figure(run: Episodes, episode: int = 0) -> Figure:
    """One episode's positions and expected targets over time, coloured by each agent's last aim.

    In more dimensions the positions are a map of the first two. A lone agent is shown in several episodes.
    If the agents keep a distance, a further panel shows the least between any two.

    run: the episodes.
    episode: the one to draw, from 0.
    """
    problem = run.problem
    paths, expected, colours = _lines(run, episode)
    page = Figure(figsize=(11, 6.4 if problem.keeps_distance else 4.6), layout="constrained")
    add_answer(page, _answer(run))
    page.supxlabel(
        f"Stars are targets, and a line has the colour of its agent's last aim. Inference: {run.inference}.",
        fontsize="medium",
    )
    coordinates = min(paths.shape[2], 2)
    differing = np.flatnonzero(np.ptp(problem.targets, axis=0))[:2].tolist()  # Only these show the choice.
    side = [f"expected {axis}" for axis in differing]
    side += ["distance"] * problem.keeps_distance
    left, *right = page.subplot_mosaic([["map", name] for name in side] or [["map"]]).values()
    if problem.keeps_distance:
        _draw_distances(right.pop(), run, episode)
    left.set_title("Positions")
    if coordinates == 1:
        _over_time(left, run, paths, 0, colours)
        track = np.array([problem.targets_at(time)[:, 0] for time in problem.times])
        left.plot(problem.times, track[:, np.ptp(track, axis=0) > 0], "--", color="0.3", linewidth=1)
        edges = np.ravel([(each.lower, each.upper) for each in problem.terrain.obstacles])
        left.update_datalim([(0, edge) for edge in edges[np.abs(edges - paths.mean()) < 3 * np.ptp(paths)]])
        left.autoscale(axis="y")
        _draw_obstacles(left, run, [0])
    else:
        _map(left, run, paths, [0, 1])
        _draw_targets(left, *problem.targets[:, :2].T)
        left.add_collection(LineCollection(list(paths[..., :2]), colors=colours, linewidths=1))
    for axis, panel in zip(differing, right, strict=True):
        _over_time(panel, run, expected, axis, colours)
        panel.set_title("Expected targets" if axis == differing[0] else "")
    return page


def _answer(run: Episodes) -> str:
    error = run.cost_standard_error
    cost = number(run.mean_cost, ",.5g") + (f" (standard error {error:.2g})" if error > 0 else "")
    sentences = [f"{run.problem.name}: the mean cost of {counted(len(run.states), 'episode')} is {cost}."]
    if (radius := run.problem.arrival_radius) is not None:
        sentences.append(f"Of the agents, {np.mean(run.misses <= radius):.1%} arrive.")
    sentences.append(f"On average, an agent ends {run.misses.mean():.3g} from the nearest target.")
    return " ".join(sentences)


def animation(run: Episodes, episode: int = 0) -> FuncAnimation:
    """One episode on a map or, in three dimensions, from above and from the side.

    A dotted line joins each agent to its expected target. If the agents keep a distance, each is a disc of
    that diameter, so discs in a plane never overlap, and a panel follows the least distance between any two.

    run: the episodes.
    episode: the one to draw, from 0.
    """
    problem = run.problem
    d = problem.targets.shape[1]
    if d not in _ANIMATED:
        raise InputError(f"An animation needs two or three dimensions, and this problem has {d}.")
    heights = [4.6 if d == 2 else 3.2] * (d - 1) + [1.5] * problem.keeps_distance
    page = Figure(figsize=(7.5, sum(heights) + 0.9), layout="constrained")
    panels = page.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    views = [_MovingMap(panels[row], run, episode, [0, row + 1]) for row in range(d - 1)]
    cursor = None
    if problem.keeps_distance:
        _draw_distances(panels[-1], run, episode)
        cursor = panels[-1].axvline(0, color="0.3", linewidth=1)

    def draw(step: int) -> list[Any]:
        time = problem.times[step]
        for view in views:
            view.show(step)
        if cursor is not None:
            cursor.set_xdata([time, time])
        panels[0].set_title(f"{problem.name}, time {time:.3g}", parse_math=False)
        return []

    # Lay the page out once, so that the frames neither shift nor take the time to.
    draw(0)
    page.draw_without_rendering()
    page.set_layout_engine("none")
    steps = np.unique(np.linspace(0, len(problem.times) - 1, _FRAMES).round().astype(int)).tolist()
    return FuncAnimation(page, draw, steps + steps[-1:] * 10, interval=80)


class _MovingMap:
    """An episode on a map of the two coordinates in `plane`, at one step at a time."""

    def __init__(self, axes: Axes, run: Episodes, episode: int, plane: list[int]) -> None:
        paths, expected, colours = _lines(run, episode)
        self._problem = run.problem
        self._plane = plane
        self._paths = paths[..., plane]
        self._expected = expected[..., plane]
        self._patches = _map(axes, run, paths, plane)
        self._targets = _draw_targets(axes, *run.problem.targets[:, plane].T)
        self._trails = LineCollection([], colors=colours, linewidths=1, alpha=0.7)
        self._aims = LineCollection([], colors=colours, linewidths=0.7, linestyles="dotted")
        axes.add_collection(self._trails)
        axes.add_collection(self._aims)
        self._agents: Collection
        if run.problem.keeps_distance:
            size = run.problem.safety.distance
            self._agents = EllipseCollection(
                size, size, 0, units="xy", offsets=self._paths[:, 0], offset_transform=axes.transData
            )
            self._agents.set(facecolor=colours, edgecolor="0.15", linewidth=0.5, alpha=0.8, zorder=4)
            axes.add_collection(self._agents)
        else:
            x, y = self._paths[:, 0].T
            self._agents = axes.scatter(x, y, c=colours, s=36, edgecolors="white", zorder=4)

    def show(self, step: int) -> None:
        time = self._problem.times[step]
        places = self._paths[:, step]
        aims = self._expected[:, min(step, self._expected.shape[1] - 1)]
        self._trails.set_segments(list(self._paths[:, : step + 1]))
        self._aims.set_segments(list(np.stack([places, aims], 1)))
        self._agents.set_offsets(places)
        self._targets.set_offsets(self._problem.targets_at(time)[:, self._plane])
        blink = self._problem.horizon / _FRAMES
        for obstacle, patch in self._patches:
            patch.set_visible(obstacle.first - blink <= time <= obstacle.last + blink)


def _lines(run: Episodes, episode: int) -> tuple[np.ndarray, np.ndarray, Any]:
    """Positions and expected targets as (lines, times, coordinates), and each line's colour."""
    first = whole(episode, "episode", 0, len(run.states) - 1)
    n = len(run.problem.agents)
    shown = slice(first, first + (_LONE_AGENT_EPISODES if n == 1 else 1))
    every = -(-n // _MAX_LINES)
    paths, expected = (
        np.concatenate(list(values.transpose(0, 2, 1, 3)))[::every]
        for values in (run.problem.positions(run.states[shown]), run.expected_targets[shown])
    )
    aims = np.linalg.norm(expected[:, -1, None] - run.problem.targets, axis=2).argmin(1)
    return paths, expected, _colours(aims)


def _colours(targets: np.ndarray) -> Any:
    return mpl.colormaps["tab10"](targets % 10)


def _over_time(axes: Axes, run: Episodes, values: np.ndarray, axis: int, colours: Any) -> None:
    problem = run.problem
    times = np.broadcast_to(problem.times[: values.shape[1]], values.shape[:2])
    lines = list(np.stack([times, values[..., axis]], 2))
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=1, alpha=0.8))
    _draw_targets(axes, np.full(len(problem.targets), problem.horizon), problem.targets[:, axis])
    axes.set(xlabel="time", ylabel=f"x{axis}", xlim=(0, 1.03 * problem.horizon))
    axes.spines[["top", "right"]].set_visible(False)


def _draw_distances(axes: Axes, run: Episodes, episode: int) -> None:
    problem = run.problem
    least = run.least_distances[episode]
    axes.stairs(least, problem.times, baseline=None, color="0.15")
    axes.axhspan(0, problem.safety.distance, color="tab:red", alpha=0.15, linewidth=0)
    axes.set_title(f"Least distance between agents: {least.min():.3g} (limit {problem.safety.distance:g})")
    axes.set(xlabel="time", xlim=(0, 1.03 * problem.horizon), ylim=(0, 1.1 * least.max()))
    axes.spines[["top", "right"]].set_visible(False)


def _map(axes: Axes, run: Episodes, paths: np.ndarray, plane: list[int]) -> list[tuple[Obstacle, Patch]]:
    """Draw the starts, the tracks of moving targets and the obstacles, in the two coordinates of `plane`."""
    problem = run.problem
    tracks = [line[:, plane] for line in problem.tracks.lines_until(problem.horizon)]
    seen = np.concatenate([paths[..., plane].reshape(-1, 2), *tracks])
    margin = 0.1 * np.ptp(seen, axis=0).max()
    low = seen.min(0) - margin
    high = seen.max(0) + margin
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    axes.set(xlabel=f"x{plane[0]}", ylabel=f"x{plane[1]}")
    axes.scatter(paths[:, 0, plane[0]], paths[:, 0, plane[1]], s=12, c="0.3", zorder=3)
    if moving := [line for line in tracks if np.ptp(line, axis=0).any()]:
        axes.add_collection(LineCollection(moving, colors="0.3", linewidths=1, linestyles="dashed"))
    return _draw_obstacles(axes, run, plane)


def _draw_targets(axes: Axes, x: np.ndarray, y: np.ndarray) -> Collection:
    return axes.scatter(
        x, y, c=_colours(np.arange(len(x))), marker="*", s=170, edgecolors="black", linewidths=0.6, zorder=3
    )


def _draw_obstacles(axes: Axes, run: Episodes, plane: list[int]) -> list[tuple[Obstacle, Patch]]:
    """Draw them on a map or, in one dimension, over time. Those that are not solid are paler.

    In more than two dimensions they are shadows, which agents may pass in front of or behind.
    """
    view = np.array([axes.get_xlim(), axes.get_ylim()])
    far = view + _FAR * np.diff(view) * [-1, 1]
    drawn: list[tuple[Obstacle, Patch]] = []
    for each in run.problem.terrain.obstacles:
        if len(each.lower) == 1:
            low, high = np.clip([[each.first, each.lower[0]], [each.last, each.upper[0]]], *far.T)
        else:
            low, high = np.clip([each.lower[plane], each.upper[plane]], *far.T)
        if len(each.lower) > 2 and np.isinf([each.lower[plane], each.upper[plane]]).all():
            continue  # A floor, seen from above, would hide everything.
        is_round = isinstance(each, Ball) and len(each.lower) > 1
        size = high - low
        patch = Circle(tuple(low + size / 2), size[0] / 2) if is_round else Rectangle(tuple(low), *size)
        patch.set(
            color="0.45" if each.is_solid else "0.85", linewidth=3 * (each.first == each.last), zorder=0
        )
        patch.set_alpha(0.35 if len(each.lower) > 2 else 1.0)
        axes.add_artist(patch)
        drawn.append((each, patch))
    return drawn

"""Figures, an animation and result files for a swarm's episodes."""

from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Patch, Rectangle

from kineplan.errors import InputError
from kineplan.outputs import StrPath, output_folder, write_summary, write_table
from kineplan.swarm import Ball, Episodes
from kineplan.swarm.checks import whole
from kineplan.swarm.obstacles import Obstacle

OUTPUTS = ("trajectories.csv", "summary.json", "figure.png", "animation.gif")

_MAX_LINES = 300
_LONE_AGENT_EPISODES = 30
_FRAMES = 50
_FAR = 1e3  # An infinite edge is drawn this many view widths away.


def write_results(
    run: Episodes, folder: StrPath, *, animate: bool = True, inputs: Iterable[StrPath] = ()
) -> None:
    """Write the trajectories, the summary and a figure, and in two dimensions an animation."""
    with output_folder(folder, inputs=inputs) as scratch:
        write_table(run.trajectories(), scratch / "trajectories.csv")
        write_summary(run.summary(), scratch / "summary.json")
        figure(run).savefig(scratch / "figure.png", dpi=130)
        if animate and run.problem.targets.shape[1] == 2:
            animation(run).save(scratch / "animation.gif", writer="pillow", dpi=80)


def figure(run: Episodes, episode: int = 0) -> Figure:
    """One episode's positions and expected targets over time, coloured by the target reached.

    In more dimensions the positions are a map of the first two. A lone agent is shown in several episodes.
    """
    problem, (paths, expected, colours) = run.problem, _lines(run, episode)
    page = Figure(figsize=(11, 4.6), layout="constrained")
    page.suptitle(f"{problem.name} ({run.inference})", parse_math=False)
    coordinates = min(paths.shape[2], 2)
    layout = "a" if len(problem.targets) == 1 else "ab" if coordinates == 1 else "ab;ac"
    left, *right = page.subplot_mosaic(layout).values()
    left.set_title("Positions")
    if coordinates == 1:
        _over_time(left, run, paths, 0, colours)
        edges = np.ravel([(each.lower, each.upper) for each in problem.terrain.obstacles])
        left.update_datalim([(0, edge) for edge in edges[np.abs(edges - paths.mean()) < 3 * np.ptp(paths)]])
        left.autoscale(axis="y")
        _draw_obstacles(left, run)
    else:
        _map(left, run, paths)
        left.add_collection(LineCollection(list(paths[..., :2]), colors=colours, linewidths=1))
    for axis, panel in enumerate(right):
        _over_time(panel, run, expected, axis, colours)
        panel.set_title("" if axis else "Expected targets")
    return page


def animation(run: Episodes, episode: int = 0) -> FuncAnimation:
    """One episode on a map. A dotted line joins each agent to its expected target."""
    problem, (paths, expected, colours) = run.problem, _lines(run, episode)
    if paths.shape[2] != 2:
        raise InputError(f"An animation needs two dimensions, and this problem has {paths.shape[2]}.")
    page = Figure(figsize=(7.5, 5.5))
    axes = page.subplots()
    patches = _map(axes, run, paths)
    trails = LineCollection([], colors=colours, linewidths=1, alpha=0.7)
    aims = LineCollection([], colors=colours, linewidths=0.7, linestyles="dotted")
    axes.add_collection(trails)
    axes.add_collection(aims)
    dots = axes.scatter(paths[:, 0, 0], paths[:, 0, 1], c=colours, s=36, edgecolors="white", zorder=4)

    def draw(step: int) -> list[Any]:
        time = problem.times[step]
        trails.set_segments(list(paths[:, : step + 1]))
        aims.set_segments(list(np.stack([paths[:, step], expected[:, min(step, expected.shape[1] - 1)]], 1)))
        dots.set_offsets(paths[:, step])
        for obstacle, patch in patches:
            patch.set_visible(obstacle.first - blink <= time <= obstacle.last + blink)
        axes.set_title(f"{problem.name}, time {time:.3g}", parse_math=False)
        return []

    blink = problem.horizon / _FRAMES
    steps = np.unique(np.linspace(0, len(problem.times) - 1, _FRAMES).round().astype(int)).tolist()
    return FuncAnimation(page, draw, steps + steps[-1:] * 10, interval=80)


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
    return paths, expected, _colours(run.reached[shown].ravel()[::every])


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


def _map(axes: Axes, run: Episodes, paths: np.ndarray) -> list[tuple[Obstacle, Patch]]:
    seen = np.concatenate([paths.reshape(-1, paths.shape[2]), run.problem.targets])[:, :2]
    margin = 0.1 * np.ptp(seen, axis=0).max()
    low, high = seen.min(0) - margin, seen.max(0) + margin
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="x0", ylabel="x1", aspect="equal")
    axes.scatter(paths[:, 0, 0], paths[:, 0, 1], s=12, c="0.3", zorder=3)
    _draw_targets(axes, *run.problem.targets[:, :2].T)
    return _draw_obstacles(axes, run)


def _draw_targets(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    axes.scatter(
        x, y, c=_colours(np.arange(len(x))), marker="*", s=170, edgecolors="black", linewidths=0.6, zorder=3
    )


def _draw_obstacles(axes: Axes, run: Episodes) -> list[tuple[Obstacle, Patch]]:
    """Draw them on a map or, in one dimension, over time. Those that are not solid are paler."""
    view = np.array([axes.get_xlim(), axes.get_ylim()])
    far = view + _FAR * np.diff(view) * [-1, 1]
    drawn: list[tuple[Obstacle, Patch]] = []
    for each in run.problem.terrain.obstacles:
        if len(each.lower) == 1:
            low, high = np.clip([[each.first, each.lower[0]], [each.last, each.upper[0]]], *far.T)
        else:
            low, high = np.clip([each.lower[:2], each.upper[:2]], *far.T)
        is_round = isinstance(each, Ball) and len(each.lower) > 1
        size = high - low
        patch = Circle(tuple(low + size / 2), size[0] / 2) if is_round else Rectangle(tuple(low), *size)
        patch.set(
            color="0.45" if each.cost == np.inf else "0.85", linewidth=3 * (each.first == each.last), zorder=0
        )
        axes.add_artist(patch)
        drawn.append((each, patch))
    return drawn

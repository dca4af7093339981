"""Problems from TOML files. The built-in problems are such files too."""

import inspect
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np

from kineplan.errors import InputError, errors_at
from kineplan.outputs import StrPath
from kineplan.swarm import checks
from kineplan.swarm.agents import Agent
from kineplan.swarm.costs import Term
from kineplan.swarm.obstacles import Ball, Box, Obstacle
from kineplan.swarm.problem import Problem, check_size
from kineplan.swarm.safety.settings import Safety
from kineplan.swarm.solvers.grid import Grid
from kineplan.swarm.solvers.routes import Routes
from kineplan.swarm.solvers.sampling import Sampling
from kineplan.swarm.targets import Waypoints
from kineplan.tables import loose, match_keys, read_toml

FORMAT_VERSION = 1
BUILT_IN = {file.stem: file for file in sorted(Path(__file__).with_name("problems").glob("*.toml"))}

_TERMS = {kind.__name__.lower().replace("headcount", "head_count"): kind for kind in get_args(Term)}
_OBSTACLES = {"box": Box, "ball": Ball}
_SOLVERS = {"grid": Grid, "routes": Routes, "sampling": Sampling}
_SETTINGS = [
    *["name", "targets", "horizon", "steps", "stiffness"],
    *["target_velocity", "arrival_velocity", "arrival_radius"],
]
_AGENT_KEYS = [
    *["count", "start", "starts", "noise", "control_cost", "temperature", "drift", "clearance"],
    *["inertial", "at_rest", "friction", "drift_matrix", "control_matrix", "output_matrix"],
    *["max_speed", "max_acceleration"],
]


def load_problem(source: StrPath, *, steps: int | None = None) -> Problem:
    """Read a problem.

    source: the path of a TOML file, or the name of a built-in problem.
    steps: control steps, in place of the number that it gives.
    """
    path = Path(source)
    if not path.is_file() and not path.is_fifo():
        built_in = {loose(name): file for name, file in BUILT_IN.items()}
        if loose(str(source)) not in built_in:
            raise InputError(f"{source} is neither a file nor a built-in problem ({', '.join(BUILT_IN)}).")
        path = built_in[loose(str(source))]
    known = ["format_version", *_SETTINGS, "agents", *_TERMS, *_OBSTACLES, *_SOLVERS, "safety", "waypoints"]
    content = match_keys(read_toml(path), known, str(path))
    if steps is not None:
        content["steps"] = steps
    with errors_at(str(path)):
        return _problem({"name": path.stem, **content})


def _problem(content: dict[str, Any]) -> Problem:
    if (version := checks.number(content.get("format_version", 1), "format_version")) != FORMAT_VERSION:
        raise InputError(f"format_version is {version:g}, and this kineplan reads {FORMAT_VERSION}.")
    if not content.get("agents") or "targets" not in content:
        raise InputError("A problem needs `targets = [...]` and, below that, at least one [[agents]] table.")
    targets = np.atleast_1d(checks.numbers(content["targets"], "targets"))
    obstacles = _build_all(content, _OBSTACLES)
    agents: list[Agent] = []
    starts: list[Any] = []
    kinds: dict[str, Agent] = {}
    for place, table in _tables(content, "agents"):
        given = _match_table(table, _AGENT_KEYS, place)
        with errors_at(place):
            starts += _starts(given)
            check_size(len(starts), len(targets))
            if (kind := repr(sorted(given.items()))) not in kinds:  # Agents that are alike are solved once.
                kinds[kind] = _agent(given, targets[0].size, obstacles)
        agents += [kinds[kind]] * (len(starts) - len(agents))
    if len(solvers := _build_all(content, _SOLVERS)) > 1:
        raise InputError("Give one [grid], [routes] or [sampling] table, not several.")
    if len(safeties := _build_all(content, {"safety": Safety})) > 1:
        raise InputError("Give one [safety] table, not several.")
    settings = {key: content[key] for key in _SETTINGS if key in content}
    costs = _build_all(content, _TERMS)
    return Problem(
        agents,
        start=starts,
        waypoints=_build_all(content, {"waypoints": Waypoints}),
        costs=costs,
        solver=next(iter(solvers), None),
        safety=next(iter(safeties), None),
        **settings,
    )


def _starts(given: dict[str, Any]) -> list[Any]:
    """Take the keys that place a group's agents out of its table, and return a start for each agent."""
    if ("start" in given) == ("starts" in given):
        raise InputError("Give either `start`, which all of the group share, or `starts`, with one for each.")
    if "start" in given:
        if (start := checks.numbers(given.pop("start"), "start")).ndim > 1:
            raise InputError("start is one state. For a list with one for each agent, write `starts`.")
        return [start] * checks.whole(given.pop("count", 1), "count", 1, checks.MAX_AGENTS)
    rows = given.pop("starts")
    starts = [checks.numbers(row, "starts") for row in (rows if isinstance(rows, list) and rows else [rows])]
    if (count := given.pop("count", len(starts))) != len(starts):
        raise InputError(f"count is {count!r}, but starts lists {len(starts)} agents.")
    return starts


def _agent(given: dict[str, Any], dimension: int, obstacles: list[Obstacle]) -> Agent:
    for key in ("inertial", "at_rest"):
        if not isinstance(given.get(key, False), bool):
            raise InputError(f"{key} must be true or false, without quotes.")
    inertial = given.pop("inertial", False)
    others = {"drift_matrix", "control_matrix", "output_matrix"} if inertial else {"at_rest", "friction"}
    if misplaced := sorted(others & set(given)):
        raise InputError(f"{misplaced[0]} {'cannot go with' if inertial else 'needs'} `inertial = true`.")
    return (Agent.inertial if inertial else Agent)(dimension, obstacles=obstacles, **given)


def _build_all(content: dict[str, Any], kinds: dict[str, Any]) -> list[Any]:
    """An object for each table under these keys. A table's keys are the arguments of its class."""
    return [each for key, kind in kinds.items() for each in _build(kind, _tables(content, key))]


def _build(kind: Callable[..., Any], tables: Iterator[tuple[str, dict[str, Any]]]) -> Iterator[Any]:
    parameters = inspect.signature(kind).parameters
    for place, table in tables:
        given = _match_table(table, parameters, place)
        with errors_at(place):
            for name, parameter in parameters.items():
                if parameter.default is parameter.empty and name not in given:
                    raise InputError(f"{name} is missing.")
            built = kind(**given)
        yield built


def _match_table(table: dict[str, Any], known: Collection[str], place: str) -> dict[str, Any]:
    """`table` with its keys spelt as in `known`."""
    settings = {loose(name) for name in _SETTINGS if name != "targets"}  # That one is a slip for `target`.
    for key in table:
        if loose(key) in settings and loose(key) not in map(loose, known):
            raise InputError(f"{place}: {key!r} is a setting of the problem. Move it above the first table.")
    if "center" in map(loose, table) and "centre" in known and "centre" not in map(loose, table):
        table = {"centre" if loose(key) == "center" else key: value for key, value in table.items()}
    return match_keys(table, known, place)


def _tables(content: dict[str, Any], key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The tables under `key`, written as [key] or [[key]], each with its place for messages."""
    tables = content.get(key, [])
    for number, table in enumerate(tables if isinstance(tables, list) else [tables], 1):
        if not isinstance(table, dict):
            raise InputError(f"{key} must be a table: write [[{key}]] on a line, and its keys below.")
        yield f"[[{key}]] no. {number}", table

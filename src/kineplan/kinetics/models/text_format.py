"""The text format of models: one statement a line. docs/kinetics-models.md describes it."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from kineplan.errors import InputError, errors_at
from kineplan.kinetics.models.definition import Definition, Event, PoissonStart, Reaction
from kineplan.kinetics.models.expressions import NAME, evaluate, names, parse
from kineplan.kinetics.models.schedule import Schedule

MAX_MOLECULES = 10**9  # Of one species, on one side of a reaction.
_KEYWORD = re.compile(r"(format|species|control\s+species|parameters?|output|at|when)\b:?(.*)", re.IGNORECASE)
_NEXT_ASSIGNMENT = re.compile(rf"[,;](?=\s*{NAME}\s*=(?!=))")
_ASSIGNMENT = re.compile(rf"\s*({NAME})\s*=(?!=)(.*)")
_POISSON = re.compile(r"poisson\s*\((.*)\)", re.IGNORECASE)
_SCHEDULE = re.compile(r"\b(from|every)\b", re.IGNORECASE)
_TERM = re.compile(rf"(?:([0-9]{{1,10}})\s*\*?\s*)?({NAME})")


def parse_model(
    lines: Iterable[str], initial: Mapping[str, Any], parameters: Mapping[str, Any], source: str = ""
) -> Definition:
    """Read statements. `initial` and `parameters` add to those of the text, or replace them."""
    model = Definition()
    for number, line in enumerate(lines, 1):
        place = f"{source}, line {number}" if source else f"Line {number}"
        with errors_at(place):
            _statement(model, line.partition("#")[0].strip().removesuffix(";").replace("→", "->"), place)
    if not model.reactions:
        raise InputError(f"{source or 'The model'} has no reaction. Write one as 'S + I -> 2 I @ 0.001'.")
    model.initial |= {name: start(value) for name, value in initial.items()}
    model.parameters |= parameters
    for name in (*initial, *parameters):
        model.formulas.pop(name, None)
    used = {name for event in model.events for name in event.assignments}
    for reaction in model.reactions:
        used |= {*reaction.reactants, *reaction.products, *names(reaction.rate)}
        for name in (*reaction.reactants, *reaction.products):
            model.initial.setdefault(name, 0.0)
    for event in model.events:
        used.update(*map(names, (event.condition, *event.assignments.values())))
    used.update(*map(names, (*model.outputs.values(), *model.formulas.values())))
    if unused := [name for name in model.initial if name not in used]:
        raise InputError(f"{source or 'The model'} never uses the species {unused[0]!r}. Is it misspelt?")
    return model


def start(value: Any) -> Any:
    """An initial count: `value` itself, or what a text such as `100` or `poisson(50)` stands for."""
    if not isinstance(value, str):
        return value
    drawn = _POISSON.fullmatch(value.strip())
    return PoissonStart(number(drawn[1])) if drawn else number(value)


def number(text: str) -> float:
    """The value of arithmetic on numbers alone."""
    if re.fullmatch(r"\s*[0-9]+,[0-9]+\s*", text):
        raise InputError(f"Write {text.strip()!r} with a decimal point, and no comma between thousands.")
    if found := names(tree := parse(text)):
        raise InputError(f"A number is needed here, not {min(found)!r}.")
    return float(evaluate(tree, {}))


def is_formula(text: str) -> bool:
    """Whether `text` names other values, and is no schedule."""
    return bool(re.search(NAME, text) and not _SCHEDULE.search(text) and names(parse(text)))


def parameter(text: str) -> float | Schedule:
    """A number, or a schedule such as `1, 5 from 7, 1 from 9 every 24`."""
    if not _SCHEDULE.search(text):
        return number(text)
    steps, *period = re.split(r"\bevery\b", text, maxsplit=1, flags=re.IGNORECASE)
    pieces = [re.split(r"\bfrom\b", piece, flags=re.IGNORECASE) for piece in steps.strip(" ,").split(",")]
    if len(pieces[0]) != 1 or any(len(piece) != 2 for piece in pieces[1:]):
        raise InputError("Write a schedule as 'FIRST, VALUE from TIME, VALUE from TIME'.")
    times = [0.0, *(number(piece[1]) for piece in pieces[1:])]
    return Schedule(times, [number(piece[0]) for piece in pieces], number(period[0]) if period else None)


def _statement(model: Definition, line: str, place: str) -> None:
    if "->" in line:
        model.reactions += _reactions(line, place)
    elif keyword := _KEYWORD.fullmatch(line):
        _declaration(model, keyword[1].lower().split()[0], keyword[2], place)
    elif line:
        raise InputError(
            f"{line[:60]!r} is no statement. A line is a reaction (A + B -> C @ k), or starts with species, "
            "control species, parameter, output, at or when. Start a comment with #."
        )


def _declaration(model: Definition, keyword: str, rest: str, place: str) -> None:
    if keyword == "format":
        if rest.strip() != "1":
            raise InputError(f"This version of kineplan reads format 1, not {rest.strip()!r}.")
    elif keyword in ("at", "when"):
        head, _, body = rest.partition(":")
        condition = parse(head) if keyword == "when" else ("<=", parse(head), "time")
        model.events.append(Event(condition, {name: parse(text) for name, text in _assignments(body)}, place))
    else:
        for name, text in _assignments(rest):
            if name in model.initial or name in model.parameters or name in model.outputs:
                raise InputError(f"{name!r} is defined twice.")
            if keyword == "output":
                model.outputs[name] = parse(text)
            elif keyword.startswith("parameter"):
                model.parameters[name] = 0.0 if _keep_formula(model, name, text) else parameter(text)
            else:
                drawn = _POISSON.fullmatch(text.strip())
                mean = drawn[1] if drawn else text
                count = 0.0 if _keep_formula(model, name, mean) else number(mean)
                model.initial[name] = PoissonStart(count) if drawn else count
            if keyword == "control":
                model.control_species.add(name)


def _keep_formula(model: Definition, name: str, text: str) -> bool:
    """Keep `text` as an initial assignment if it names other values, and say whether it does."""
    if is_formula(text):
        model.formulas[name] = parse(text)
    return name in model.formulas


def _assignments(text: str) -> Iterable[tuple[str, str]]:
    for part in _NEXT_ASSIGNMENT.split(text.strip(" ,")):
        if not (assignment := _ASSIGNMENT.fullmatch(part)):
            raise InputError(f"Expected NAME = VALUE, not {part.strip()[:60]!r}.")
        yield assignment[1], assignment[2]


def _reactions(line: str, place: str) -> list[Reaction]:
    equation, at, rate = line.partition("@")
    rate = rate.strip()
    if not at:
        raise InputError("The reaction has no rate. Add '@ CONSTANT' for mass action, or '@= RATE LAW'.")
    label, _, equation = (part.strip() for part in equation.rpartition(":"))
    left, _, right = equation.partition("->")
    sides = left.removesuffix("<").strip(), right.strip()
    rates = [rate.removeprefix("=")]
    if left.endswith("<"):
        rates = re.split(r"[,;](?![^()]*\))", rates[0])
        if len(rates) != 2:
            raise InputError("A reversible reaction needs two rates: 'A <-> B @ FORWARD, BACKWARD'.")
    directions = (label, *sides), (label and f"{label} reversed", *sides[::-1])
    return [
        Reaction(name or f"{a} -> {b}".strip(), _side(a), _side(b), parse(text), rate[:1] != "=", place)
        for (name, a, b), text in zip(directions, rates, strict=False)
    ]


def _side(text: str) -> dict[str, int]:
    molecules: dict[str, int] = {}
    for part in [] if text in ("", "0", "∅") else text.split("+"):
        if not (term := _TERM.fullmatch(part.strip())) or not 0 < int(term[1] or 1) <= MAX_MOLECULES:
            raise InputError(f"Expected a species after an optional whole number, not {part.strip()[:60]!r}.")
        molecules[term[2]] = molecules.get(term[2], 0) + int(term[1] or 1)
    return molecules

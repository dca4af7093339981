"""TOML files, and their keys as people spell them."""

import re
import tomllib
from collections.abc import Collection, Mapping
from typing import Any

from kineplan.errors import InputError
from kineplan.outputs import StrPath
from kineplan.tables.cells import loose
from kineplan.tables.files import read_text

MAX_TOML_BYTES = 2_000_000
MAX_TOML_DEPTH = 32

_DEEP_KEY = re.compile(rf"""(?m)(^|[\[{{,])( *+("[^"\n]*+"|'[^'\n]*+'|[\w-]++) *+\.){{{MAX_TOML_DEPTH}}}""")


def read_toml(path: StrPath) -> dict[str, Any]:
    """A TOML file's content. Pass each of its tables through `match_keys`."""
    text = read_text(path, MAX_TOML_BYTES)
    too_deep = InputError(f"{path}: values are nested deeper than the limit of {MAX_TOML_DEPTH}.")
    if _DEEP_KEY.search(text):  # It would be slow to parse.
        raise too_deep
    try:
        content = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = f": {text.split(chr(10))[int(number[1]) - 1].strip()[:80]}" if number else ""
        advice = 'TOML needs `name = value`, a decimal point in numbers, and "straight quotes" round text.'
        raise InputError(f"{path}: {error}{line}\n{advice}") from None
    level: list[Any] = [content]
    for _ in range(MAX_TOML_DEPTH):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    if level:
        raise too_deep
    return content


def match_keys(given: Mapping[str, Any], known: Collection[str], place: str) -> dict[str, Any]:
    """`given` with its keys spelt as in `known`. An unknown or repeated key is an error at `place`."""
    spelling = {loose(name): name for name in known}
    matched: dict[str, Any] = {}
    for key, value in given.items():
        name = key if key in known else spelling.get(loose(key))
        if name is None:
            raise InputError(f"{place}: {key!r} is unknown. Use one of: {', '.join(known)}.")
        if name in matched:
            raise InputError(f"{place}: {name!r} is given twice. Remove one.")
        matched[name] = value
    return matched

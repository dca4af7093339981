"""What a file says of a link, a person or a leg that a run does not use, held to be written again."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

STRING = "java.lang.String"


class Attribute(NamedTuple):
    name: str
    """Empty for an element's text."""
    java_class: str
    """That of an entry in MATSim's <attributes>. Empty for a plain XML attribute."""
    value: str


class Attributes:
    """The attributes of one element, in order.

    A million persons have much the same names. So elements share a tuple of names and classes, and each keeps
    its values in one string.
    """

    __slots__ = ("_names", "_values")

    def __init__(self, attributes: Sequence[tuple[str, str, str]] = ()) -> None:
        self._names = _shared(tuple([each[:2] for each in attributes]))
        self._values = "\0".join([each[2] for each in attributes])

    def __iter__(self) -> Iterator[Attribute]:
        for (name, java_class), value in zip(self._names, self._values.split("\0"), strict=False):
            yield Attribute(name, java_class, value)

    def __len__(self) -> int:
        return len(self._names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attributes) and self._values == other._values and self._names == other._names

    def __hash__(self) -> int:
        return hash(self._values)

    def __repr__(self) -> str:
        return f"Attributes({ {each.name: each.value for each in self} })"

    @property
    def kinds(self) -> tuple[tuple[str, str], ...]:
        """The name and the class of each. Many elements share these."""
        return self._names

    def get(self, name: str, default: str = "") -> str:
        for position, (own, _) in enumerate(self._names):
            if own == name:
                return self._values.split("\0")[position]
        return default

    def with_value(self, name: str, value: str, java_class: str = "") -> "Attributes":
        """These attributes, with one more or with a new value.

        One that is there keeps its place and class.
        """
        if all(each.name != name for each in self):
            return Attributes([*self, (name, java_class, value)])
        return Attributes([each._replace(value=value) if each.name == name else each for each in self])


@cache
def _shared(names: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
    return names


NO_ATTRIBUTES = Attributes()

"""The base types: for each kind of value, how it is stored, read, written and ordered.

A *cell* is a value as the engine's Python holds it. Numbers, floats and symbols are their own cells, and so are the
values of a lattice. Records and algebraic types, whose cells are numbers that stand for them, are in `_records.py`. In
the native core each cell is one word: see `_evaluation/words.py`.
"""

from __future__ import annotations

import math
import operator
import re
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from dfx._errors import blamed

if TYPE_CHECKING:
    from dfx.solver import Lattice

Cell = Any
INTEGERS = ("number", "unsigned")
NUMERIC = (*INTEGERS, "float")
PRIMITIVES = (*NUMERIC, "symbol")
KINDS = {
    "number": "a number",
    "unsigned": "an unsigned",
    "float": "a float",
    "symbol": "a symbol",
    "record": "a record",
    "algebraic": "a value of an algebraic type",
    "lattice": "a value of a lattice",
}
"""What errors call a value of each kind. A term that could have several kinds gets the first."""

ESCAPES = dict(zip("\"'\\abfnrtv", "\"'\\\a\b\f\n\r\t\v", strict=True))
FLOAT = r"(?ai:[-+]?(?:0x[0-9a-f]+\.?[0-9a-f]*(?:p[-+]?\d+)?|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan))"
_INTEGER = re.compile(r" *[-+]?(?:(0x[0-9a-fA-F]{1,99}|0b[01]{1,99})|[0-9]{1,99}) *")
_QUOTING = {ord(character): f"\\{letter}" for letter, character in ESCAPES.items() if letter != "'"}


def spell(constant: object) -> str:
    """A number or a symbol as a rule would write it."""
    return f'"{constant.translate(_QUOTING)}"' if isinstance(constant, str) else str(constant)


class BaseType(ABC):
    """What subtypes, aliases and unions come down to. A method that is given a bad value raises ValueError."""

    name: str
    kind: str
    python: type | None = None
    """The class of the cells, if they are their own Python values."""
    format: Callable[[Cell], str] = str
    """A cell as the text of a field."""
    sort_key: Callable[[Cell], Any] | None = None
    """Orders cells the same way in every run. None if they can be compared themselves."""

    @property
    def description(self) -> str:
        return f"a value of {self.name}"

    @property
    def cell_classes(self) -> frozenset[type]:
        """The classes whose instances are cells as they are, which spares accepting them one by one."""
        return frozenset([self.python] if self.python else ())

    @abstractmethod
    def accept(self, value: Any) -> Cell:
        """The cell for a Python value."""

    def export(self, cell: Cell) -> Any:
        """The Python value of a cell, as functors and lookups get it."""
        return cell

    def publish(self, cell: Cell) -> Any:
        """The value that the results hold."""
        return self.export(cell)

    @abstractmethod
    def parse(self, text: str) -> Cell:
        """The cell for the text of a field."""

    def spell(self, cell: Cell) -> str:
        """A cell as a rule would write it."""
        return spell(cell)

    def for_run(self, bases: Mapping[str, BaseType]) -> BaseType:
        """The type that one run uses, where `bases` are the others of that run."""
        return self

    def mismatch(self, value: object) -> ValueError:
        import reprlib  # the value may be a list that is too deep for `repr`

        return ValueError(f"expected {self.description}, found {reprlib.repr(value)}")


class Integer(BaseType):
    python = int

    def __init__(self, name: str, bits: int) -> None:
        self.name = self.kind = name
        self.bits = bits
        self.least = -(1 << bits - 1) if name == "number" else 0
        self.greatest = self.least + (1 << bits) - 1

    @property
    def description(self) -> str:
        return f"a {self.bits}-bit {self.name}"

    def accept(self, value: Any) -> int:
        if not hasattr(value, "__index__") or not self.least <= (number := int(operator.index(value))) <= self.greatest:
            raise self.mismatch(value)
        return number

    def parse(self, text: str) -> int:
        if not (match := _INTEGER.fullmatch(text)):
            raise self.mismatch(text)
        return self.accept(int(text, 0 if match[1] else 10))


class _NegativeZero(float):
    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    def __hash__(self) -> int:
        return 1


class Float(BaseType):
    """IEEE 754 with the bits of a word.

    As in Soufflé, two cells are the same if their bits are. Python's sets would lose a NaN and confuse the two zeros,
    so each NaN and the negative zero is one object, which equals only itself.
    """

    name = kind = "float"
    _NANS = (math.nan, -math.nan)
    _ZEROS = (0.0, _NegativeZero(-0.0))

    def __init__(self, bits: int) -> None:
        self.bits = bits
        show = ("{:.9g}" if bits == 32 else "{:.17g}").format
        self.format = lambda cell: "-nan" if cell is self._NANS[1] else show(cell)
        self.sort_key = lambda cell: (cell != cell, float(cell) if cell == cell else 0, math.copysign(1, cell))

    @property
    def description(self) -> str:
        return f"a {self.bits}-bit float"

    def round(self, number: float) -> float:
        if self.bits == 32:
            number = array("f", (number,))[0]
        if number and number == number:
            return number
        return (self._NANS if number else self._ZEROS)[math.copysign(1, number) < 0]

    def export(self, cell: float) -> float:
        return float(cell)

    def accept(self, value: Any) -> float:
        if isinstance(value, str) and value in ("inf", "-inf", "nan", "-nan"):  # as they must be written in JSON
            return self.parse(value)
        with suppress(OverflowError):
            if hasattr(value, "__float__") and math.isinf(cell := self.round(float(value))) == math.isinf(value):
                return cell
        raise self.mismatch(value)

    def parse(self, text: str) -> float:
        word = text.strip(" ").lower()
        with suppress(OverflowError):
            if re.fullmatch(FLOAT, word):
                number = float.fromhex(word) if "x" in word else float(word)
                if math.isinf(number) == ("inf" in word):
                    return self.accept(number)
        raise self.mismatch(text)

    def spell(self, cell: float) -> str:
        if cell != cell:
            return self.format(cell)
        shorter = (float(f"{cell:.{digits}g}") for digits in range(6, 10))
        return repr(next((number for number in shorter if self.round(number) == cell), cell))


class Symbol(BaseType):
    """A string of bytes, held as text. A byte that is not UTF-8 is a lone surrogate, as in Python's file names."""

    name = kind = "symbol"
    python = str

    @property
    def description(self) -> str:
        return "a symbol"

    def accept(self, value: Any) -> str:
        with suppress(UnicodeError):
            if isinstance(value, str):
                return value.encode(errors="surrogateescape").decode(errors="surrogateescape")
        raise self.mismatch(value)

    def parse(self, text: str) -> str:
        return text


class Handle(BaseType):
    """A symbol that is held as the host's object that it names. The name is asked for only to sort or show it.

    The host's columns of `types` give instances of `classes`, each with a `name_of` its own. `find` gives the object of
    a name, or the name itself if it is no object's.
    """

    name, kind, description = "<handle>", "symbol", "a symbol"

    def __init__(
        self,
        types: Collection[str],
        classes: Collection[type],
        name_of: Callable[[Any], str],
        find: Callable[[str], Any],
    ) -> None:
        self.types, self._classes, self._find = types, frozenset(classes), find
        self.format = self.sort_key = name_of

    @property
    def cell_classes(self) -> frozenset[type]:
        return self._classes

    def accept(self, value: Any) -> Cell:
        if type(value) in self._classes:
            return value
        if isinstance(value, str):
            return self._find(value)
        raise self.mismatch(value)

    def parse(self, text: str) -> Cell:
        return self._find(text)

    def publish(self, cell: Cell) -> str:
        return self.format(cell)

    def spell(self, cell: Cell) -> str:
        return spell(self.format(cell))


class LatticeValue(BaseType):
    """The values of a `dfx.solver.Lattice`. Rules pass them on, and functors make and read them."""

    kind = "lattice"

    def __init__(self, name: str, lattice: Lattice[Any]) -> None:
        self.name, self.lattice = name, lattice
        self.format = self.sort_key = self.spell

    def accept(self, value: Any) -> Cell:
        try:
            hash(value)
        except TypeError as error:
            raise ValueError(f"{self.description} must be hashable: {error}") from None
        return value

    def parse(self, text: str) -> Cell:
        raise ValueError(f"{self.description} cannot be read from text")

    def publish(self, cell: Cell) -> Any:
        with blamed(f"the lattice {self.name}"):
            return self.lattice.export(cell)

    def spell(self, cell: Cell) -> str:
        return str(self.call("show", cell))

    def call(self, method: str, *cells: Cell) -> Any:
        """Call a method of the lattice, which may be a user's code."""
        try:
            result = getattr(self.lattice, method)(*cells)
            return list(map(self.accept, result)) if method == "parts" else self.accept(result)
        except Exception:
            with blamed(f"the lattice {self.name}"):
                raise


def primitives(word_size: int) -> dict[str, BaseType]:
    bases = Integer("number", word_size), Integer("unsigned", word_size), Float(word_size), Symbol()
    return {base.name: base for base in bases}


def publish(bases: Sequence[BaseType], row: Sequence[Cell]) -> tuple[Any, ...]:
    return tuple([base.publish(cell) for base, cell in zip(bases, row, strict=True)])

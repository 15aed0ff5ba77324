"""Records and algebraic types.

Each distinct value is stored once and gets a number, which is its cell (hash-consing). A row with a long list in it is
then as cheap to hash and compare as any other. Values can nest deeper than Python's stack, so nothing here recurses.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Mapping, Sequence
from functools import cached_property, cmp_to_key
from typing import Any

from dfx.datalog._relations import Branch, Column, Row
from dfx.datalog._types import NUMERIC, BaseType, Cell

NIL, RECORD = "nil", ""
"""A record type is an algebraic type with these two branches."""

_MAX_SPELLED_PIECES = 100

Marks = Callable[[str, Sequence[Column]], Sequence[str]]
"""For a branch and its fields, the text before each field and after the last."""
_Steps = Generator["_Steps", Any, Any]


class RecordStore:
    """Where the values of one type are, each as its content `(tag, *fields)`.

    Each run has stores of its own. Before that, values are only checked, and this one keeps none.
    """

    def cell(self, content: Row) -> int:
        return 0

    def content(self, cell: int) -> Row:
        raise LookupError("no value has been stored")


class Compound(BaseType):
    """In Python, a record is a tuple, nil is None, and a value of an algebraic type is a Branch."""

    def __init__(self, name: str, branches: Mapping[str, Sequence[Column]], bases: Mapping[str, BaseType]) -> None:
        self.name, self.branches, self._bases = name, branches, bases
        self.kind = "record" if NIL in branches else "algebraic"
        self.tags = {branch: tag for tag, branch in enumerate(branches)}
        self.store = RecordStore()
        self.format = self.writer(lambda base, cell: base.format(cell))
        self.quoted = self.writer(_quoted)
        """As `format`, but with quotes around symbols, so that any value can be read back."""
        self.sort_key = self._sort_key
        self._names = list(branches)
        self._exported: dict[int, Any] = {}

    def for_run(self, bases: Mapping[str, BaseType]) -> Compound:
        return Compound(self.name, self.branches, bases)

    @cached_property
    def field_types(self) -> list[list[BaseType]]:
        """For each tag."""
        return [[self._bases[field.base] for field in fields] for fields in self.branches.values()]

    def accept(self, value: Any) -> int:
        """Besides the Python values, this takes JSON's: a record as a list or a dictionary, and a branch as text."""
        cell: int = _unwound(self._accepting(value, {}))
        return cell

    def _accepting(self, value: Any, seen: dict[tuple[str, int], int | None]) -> _Steps:
        """`seen` has the parts of the whole value by their identity, so that a shared part is visited once."""
        if (identity := (self.name, id(value))) in seen:
            if seen[identity] is None:
                raise ValueError(f"{self.description} cannot contain itself")
            return seen[identity]
        if isinstance(value, str) and self.kind == "algebraic":
            return self.parse(value)
        name, fields = value if isinstance(value, Branch) else (NIL, ()) if value is None else (RECORD, value)
        if name not in self.branches:
            raise self.mismatch(value)
        if isinstance(fields, dict) and fields.keys() == {field.name for field in self.branches[name]}:
            fields = [fields[field.name] for field in self.branches[name]]
        if not isinstance(fields, tuple | list) or len(fields) != len(self.branches[name]):
            raise self.mismatch(value)
        seen[identity], content = None, [self.tags[name]]
        for base, field in zip(self.field_types[content[0]], fields, strict=True):
            content.append((yield base._accepting(field, seen)) if isinstance(base, Compound) else base.accept(field))
        seen[identity] = self.store.cell(tuple(content))
        return seen[identity]

    def export(self, cell: int) -> Any:
        return self._exported[cell] if cell in self._exported else _unwound(self._exporting(cell))

    def _exporting(self, cell: int) -> _Steps:
        if cell not in self._exported:
            tag, *fields = self.store.content(cell)
            for number, base in enumerate(self.field_types[tag]):
                field = fields[number]
                fields[number] = (yield base._exporting(field)) if isinstance(base, Compound) else base.export(field)
            name, row = self._names[tag], tuple(fields)
            self._exported[cell] = None if name == NIL else row if name == RECORD else Branch(name, row)
        return self._exported[cell]

    def parse(self, text: str) -> int:
        cell, end = _unwound(self._parsing(text, 0))
        if text[end:].strip():
            raise ValueError(f"{self.description} ends at character {end}, but more follows")
        return int(cell)

    def _parsing(self, text: str, position: int) -> _Steps:
        """The cell of the value that starts at `position`, and where it ends."""

        def take(pattern: str, wanted: str) -> re.Match[str]:
            nonlocal position
            if not (match := re.compile(rf"\s*(?:{pattern})", re.DOTALL | re.ASCII).match(text, position)):
                raise ValueError(f"expected {wanted} at character {position + 1}")
            position = match.end()
            return match

        if self.kind == "record":
            name, closer = take(r"(nil)|\[", "`[` or `nil`")[1] or RECORD, "]"
        else:
            name, closer = take(r"\$\s*([\w?.]+)", "`$` and a branch")[1], ")"
            if name not in self.branches:
                raise ValueError(f"{self.name} has no branch `{name}`")
            take(r"\(" if self.branches[name] else r"(\(\s*\))?", "`(`")
        content = [self.tags[name]]
        for number, base in enumerate(self.field_types[content[0]]):
            if number:
                take(",", "`,`")
            if isinstance(base, Compound):
                cell, position = yield base._parsing(text, position)
            else:
                quoted, bare = take(rf'"((?:\\.|[^"\\])*+)"|([^,\{closer}]*)', "a field").groups()
                cell = base.parse(bare if quoted is None else re.sub(r"(?s)\\(.)", r"\1", quoted))
            content.append(cell)
        if name == RECORD or self.branches[name]:
            take(rf"\{closer}", f"`{closer}`")
        return self.store.cell(tuple(content)), position

    def spell(self, cell: int) -> str:
        """A very large value is cut short, since a proof of a list shows each of its tails."""
        return self.writer(lambda base, cell: base.spell(cell), limit=_MAX_SPELLED_PIECES)(cell)

    def writer(
        self, leaf: Callable[[BaseType, Cell], str], marks: Marks | None = None, limit: float = float("inf")
    ) -> Callable[[int], str]:
        """A function from a cell to text. `leaf` writes the primitives, and with `marks` of JSON, all but records."""
        layouts: dict[tuple[str, int], Sequence[str]] = {}

        def write(cell: int) -> str:
            pieces: list[str] = []
            waiting: list[Any] = [(self, cell)]  # text, and values still to be written
            while waiting and len(pieces) < limit:
                if isinstance(item := waiting.pop(), str):
                    pieces.append(item)
                    continue
                compound, cell = item
                tag, *fields = compound.store.content(cell)
                if (between := layouts.get((compound.name, tag))) is None:
                    name = compound._names[tag]
                    between = layouts[compound.name, tag] = (marks or _souffle_marks)(name, compound.branches[name])
                text, parts = between[0], list[Any]()
                for base, field, after in zip(compound.field_types[tag], fields, between[1:], strict=True):
                    if isinstance(base, Compound) and not (marks and base.kind == "algebraic"):
                        parts += text, (base, field)
                        text = after
                    else:
                        text += leaf(base, field) + after
                waiting += text, *reversed(parts)
            if waiting:
                pieces.append("...")
            return "".join(pieces)

        return write

    def _sort_key(self, cell: int) -> Row:
        """By branch, then field by field."""
        tag, *fields = self.store.content(cell)
        for number, base in enumerate(self.field_types[tag]):
            if isinstance(base, Compound):
                fields[number] = _Nested((base, fields[number]))
            elif base.sort_key:
                fields[number] = base.sort_key(fields[number])
        return tag, *fields


def _quoted(base: BaseType, cell: Cell) -> str:
    return base.format(cell) if base.kind in NUMERIC else '"' + re.sub(r'["\\]', r"\\\g<0>", base.format(cell)) + '"'


def _souffle_marks(branch: str, fields: Sequence[Column]) -> Sequence[str]:
    if not fields:
        return ["[]" if branch == RECORD else NIL if branch == NIL else f"${branch}"]
    opener, closer = "[]" if branch == RECORD else (f"${branch}(", ")")
    return [opener, *[", "] * (len(fields) - 1), closer]


def _compare(one: tuple[BaseType, Cell], other: tuple[BaseType, Cell]) -> int:
    """Equal values have equal cells, so only the first field that differs has to be followed."""
    (base, left), (_, right) = one, other
    while isinstance(base, Compound) and left != right:
        (tag, *lefts), (other_tag, *rights) = base.store.content(left), base.store.content(right)
        if tag != other_tag:
            return int(tag - other_tag)
        fields = zip(base.field_types[tag], lefts, rights, strict=True)
        base, left, right = next(field for field in fields if field[1] is not field[2] and field[1] != field[2])
    if base.sort_key and left != right:
        left, right = base.sort_key(left), base.sort_key(right)
    return int(left > right) - int(left < right)


_Nested = cmp_to_key(_compare)


def _unwound(steps: _Steps) -> Any:
    """Run a recursion that yields its recursive calls, on a stack of our own."""
    stack, result = [steps], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as stop:
            stack.pop()
            result = stop.value
    return result

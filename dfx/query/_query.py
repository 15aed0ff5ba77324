"""Checking rules against the relations on offer, and running them on one program."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from dfx import datalog
from dfx._elements import ProgramElement
from dfx._errors import InputError, blamed, suggest
from dfx._facts import Facts
from dfx._files import Path
from dfx.ir import Program
from dfx.query._doubts import doubts
from dfx.query._element_relations import relations_of
from dfx.query._program import PROGRAM_RELATIONS
from dfx.query._relation import LARGEST, Relation
from dfx.query._symbols import TYPES, Symbols

_Row = tuple[int | str, ...]


class Query:
    """Checked rules over the program's relations and `relations`, where an element stands for its own.

    Of two relations with one name, the later hides the earlier. `name` is the file that errors cite. A
    `datalog.Environment` among `relations` gives the rules functors, lattices, macros and folders to include from.
    """

    def __init__(
        self,
        rules: str,
        relations: Iterable[Relation | type[ProgramElement[Any]] | datalog.Environment] = (),
        name: str = "<rules>",
    ) -> None:
        self._environment, offered = datalog.Environment(), []
        for each in relations:
            if isinstance(each, datalog.Environment):
                self._environment = each
            else:
                offered += [each] if isinstance(each, Relation) else relations_of(each)
        self.offered: Mapping[str, Relation] = {each.name: each for each in (*PROGRAM_RELATIONS, *offered)}
        """Every relation that the rules could use undeclared."""
        self._text, self._name = rules, name
        checked = self._parse(None)
        self.columns: Mapping[str, Sequence[datalog.Column]] = checked.relations
        """The columns of every relation, the rules' own too."""
        self.counted: Sequence[str] = checked._counted
        """The relations marked `.printsize`."""
        self.outputs: Sequence[str] = checked.outputs or ([] if checked._counted else checked.unused)
        """The relations marked `.output`; with no such directive, those that no other relation reads."""
        self.mentioned: Sequence[Relation] = [self.offered[name] for name in checked._hosted]
        """The offered relations that the rules use."""
        for doubt in dict.fromkeys(doubts(checked, self.offered)):
            warnings.warn(doubt, stacklevel=2)

    def run(
        self, facts: Facts | Program, *, fact_directory: Path = ".", max_tuples: int = datalog.MAX_TUPLES
    ) -> Answers:
        """Compute the outputs. `.input` reads from `fact_directory`, and no relation may grow past `max_tuples`."""
        facts = facts if isinstance(facts, Facts) else Facts(facts)
        facts._check_usable()
        results = self._parse(facts).run(fact_directory=fact_directory, max_tuples=max_tuples)
        return Answers(results, facts, self.outputs)

    def _parse(self, facts: Facts | None) -> datalog.Rules:
        hosts = [_host(each, facts) for each in self.offered.values()]
        types = dict.fromkeys(TYPES, "symbol")
        try:
            return self._environment.parse(self._text, self._name, host=hosts, types=types, infer=True, word_size=64)
        except ValueError as error:  # a relation that is badly described
            raise InputError(str(error)) from None


class Answers:
    """The rows of one run, from `Query.run`. Iterating gives those of the only output.

    The outputs can still be read after an edit. Any other relation is computed when asked for, so ask before.
    """

    def __init__(self, results: datalog.Results, facts: Facts, outputs: Sequence[str]) -> None:
        self._results, self._symbols, self._outputs = results, facts.shared(Symbols), outputs
        self._rows = {name: self._things(name) for name in outputs}

    def __getitem__(self, relation: str) -> list[tuple[Any, ...]]:
        """The rows, with a Value, Slot, Op or Block for each symbol that stands for one."""
        return self._rows[relation] if relation in self._rows else self._things(relation)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self[self._only_output()])

    def __len__(self) -> int:
        return len(self[self._only_output()])

    def printed(self, relation: str) -> list[_Row]:
        """The same rows as symbols and numbers, sorted. A record or a lattice's value is its text."""
        return self._results._printed(relation)

    def explain(self, fact: str, row: Sequence[Any] | None = None) -> datalog.Proof:
        """Why a row holds: `explain("big", (value,))`, or `explain('big(_)')` for the least row that matches."""
        if row is None:
            return self._results.explain(fact)
        symbols = {number for number, column in enumerate(self._results.columns(fact)) if column.base == "symbol"}
        cells = [self._symbols.symbol(cell) if number in symbols else cell for number, cell in enumerate(row)]
        return self._results.explain(fact, cells)

    def export(self, directory: Path, relations: Iterable[str]) -> None:
        """Write each relation to `NAME.facts`, and `relations.dl` with the declarations that read them back."""
        self._results.export(directory, relations)

    def _things(self, relation: str) -> list[tuple[Any, ...]]:
        thing = self._symbols.thing
        return [
            tuple([thing(cell) if isinstance(cell, str) else cell for cell in row]) for row in self._results[relation]
        ]

    def _only_output(self) -> str:
        if len(self._outputs) != 1:
            names = ", ".join(self._outputs) or "none"
            raise InputError(f"the rules have {len(self._outputs)} outputs ({names}); pick one as answers[NAME]")
        return self._outputs[0]


def _host(relation: Relation, facts: Facts | None) -> datalog.HostRelation:
    """Without facts, it serves only to check rules."""
    for type in relation.columns.values():
        if type not in (known := [*TYPES, "symbol", "number"]):
            hint = suggest(type, known) or f"; the types are {', '.join(known)}"
            raise InputError(f"the relation {relation.name} has a column of no known type: {type}{hint}")
    rows = partial(_rows, relation, facts)
    return datalog.HostRelation(
        relation.name,
        relation.columns,
        rows=partial(rows, {}) if relation.can_be_listed else None,
        lookup=rows if relation.needs else None,
        needs=[need for need in relation.needs if need],
        causes=partial(_causes, relation, facts) if relation.why else None,
    )


def _rows(relation: Relation, facts: Facts | None, cells: Mapping[str, Any]) -> list[_Row]:
    assert facts
    facts._check_usable()
    symbols, types = facts.shared(Symbols), relation.columns
    bound = {name: symbols.find(cell, types[name]) if types[name] in TYPES else cell for name, cell in cells.items()}
    if None in bound.values():
        return []
    converters = [_number if type == "number" else symbols.symbol for type in types.values()]
    with blamed(f"the relation {relation.name}"):
        rows = list(relation.rows(facts, bound) if relation.needs else relation.rows(facts))
        for row in rows:
            if not isinstance(row, tuple | list) or len(row) != len(types):
                raise TypeError(f"a row must be a tuple of {len(types)}, but one is {row!r}")
        return [tuple([convert(cell) for convert, cell in zip(converters, row, strict=True)]) for row in rows]


def _number(cell: Any) -> int:
    if not -LARGEST - 1 <= (number := int(operator.index(cell))) <= LARGEST:
        raise OverflowError(f"{number} does not fit in 64 bits")
    return number


def _causes(relation: Relation, facts: Facts | None, row: _Row) -> list[str]:
    assert facts
    assert relation.why
    thing = facts.shared(Symbols).thing
    with blamed(f"the relation {relation.name}"):
        return relation.why(facts, *(thing(cell) if isinstance(cell, str) else cell for cell in row)).lines()

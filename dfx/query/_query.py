"""Checking rules against the relations on offer, and running them on one program."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from dfx import datalog
from dfx._elements import ProgramElement
from dfx._errors import InputError
from dfx._facts import Facts
from dfx._files import Path
from dfx.ir import Program
from dfx.query._element_relations import relations_of
from dfx.query._hosting import Host
from dfx.query._lints import lint
from dfx.query._program import PROGRAM_RELATIONS
from dfx.query._relation import Relation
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
        checked = self._parse(Host(None))
        self.columns: Mapping[str, Sequence[datalog.Column]] = checked.relations
        """The columns of every relation, the rules' own too."""
        self.counted: Sequence[str] = checked._counted
        """The relations marked `.printsize`."""
        self.outputs: Sequence[str] = checked.outputs or ([] if checked._counted else checked.unused)
        """The relations marked `.output`; with no such directive, those that no other relation reads."""
        self.mentioned: Sequence[Relation] = [self.offered[name] for name in checked._hosted]
        """The offered relations that the rules use."""
        for warning in dict.fromkeys(lint(checked, self.offered)):
            warnings.warn(warning, stacklevel=2)

    def run(
        self,
        facts: Facts | Program,
        *,
        fact_directory: Path = ".",
        max_tuples: int | None = None,
        max_memory: int | None = None,
        max_work: int = datalog.MAX_WORK,
        jobs: int = 1,
        profile: bool = False,
    ) -> Answers:
        """Compute the outputs. The options are those of `datalog.Rules.run`."""
        facts = facts if isinstance(facts, Facts) else Facts(facts)
        facts._check_usable()
        rules = self._parse(host := Host(facts))
        host.use_handles(rules)
        results = rules.run(
            fact_directory=fact_directory,
            max_tuples=max_tuples,
            max_memory=max_memory,
            max_work=max_work,
            jobs=jobs,
            profile=profile,
        )
        return Answers(results, facts, self.outputs)

    def _parse(self, host: Host) -> datalog.Rules:
        hosts = [host.relation(each) for each in self.offered.values()]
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

    @property
    def profile(self) -> list[datalog.RuleProfile]:
        """What each rule has cost, the slowest first, if the run was asked for a profile."""
        return self._results.profile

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

    def _size(self, relation: str) -> int:
        """Counting rows needs none of their names."""
        return self._results._database.store(relation).size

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

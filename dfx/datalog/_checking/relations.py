"""All that a checked program says about one relation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from dfx._errors import Location
from dfx.datalog._checking.clauses import Clause, atoms
from dfx.datalog._checking.directives import FileFormat
from dfx.datalog._checking.lattices import ColumnLattice
from dfx.datalog._relations import Column, HostRelation, Row

Columns = tuple[int, ...]


class Relation(NamedTuple):
    name: str
    columns: tuple[Column, ...]
    at: Location | None = None
    clauses: Sequence[Clause] = ()
    facts: Sequence[tuple[Row, Location]] = ()
    """The rows that the text gives, as Python values."""
    inputs: Sequence[FileFormat] = ()
    host: HostRelation | None = None
    is_equivalence: bool = False
    lattices: Mapping[int, ColumnLattice] = {}
    choice_domains: Sequence[Columns] = ()
    size_limit: int | None = None
    rounds_of: str | None = None
    """For `debug_delta(r)`, that relation: each of its rows is here with the round that found it."""
    is_inlined: bool = False
    """Whether it has no rows of its own, since only its callers ground its rules."""
    origin: str | None = None
    """For a relation that no rule names, the one that it is a part of, or "" if it only says what is demanded."""

    @property
    def has_subsumptions(self) -> bool:
        return any(clause.is_subsumption for clause in self.clauses)

    @property
    def is_plain(self) -> bool:
        """Whether it holds exactly the rows that it is given or that its rules derive."""
        return not (self.is_equivalence or self.lattices or self.choice_domains or self.has_subsumptions)

    @property
    def is_on_demand(self) -> bool:
        return bool(self.host and self.host.lookup)

    @property
    def reads(self) -> Iterable[str]:
        if self.rounds_of:
            return [self.rounds_of]
        return dict.fromkeys(atom.relation for clause in self.clauses for atom in atoms(clause.body))

"""`.decl` statements to relations."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from dfx._errors import InputError, suggest
from dfx.datalog._checking.inference import unknown_relation
from dfx.datalog._checking.lattices import Lattices
from dfx.datalog._checking.relations import Columns, Relation
from dfx.datalog._checking.type_declarations import Types
from dfx.datalog._relations import Column
from dfx.datalog._syntax.tree import Declaration, Name, RelationName, unsupported


def declare_relations(declarations: Iterable[Declaration], types: Types, lattices: Lattices) -> dict[str, Relation]:
    relations: dict[str, Relation] = {}
    for (name, at), attributes, qualifiers, domains, source in sorted(
        declarations, key=lambda each: bool(each.rounds_of)
    ):
        if name in relations:
            raise InputError(f"the relation `{name}` is already declared", at)
        columns = _with_round(source, relations) if source else types.columns(name, attributes)
        if "eqrel" in qualifiers and (len(columns) != 2 or len({types.extents[each.type] for each in columns}) > 1):
            raise InputError(f"the equivalence relation `{name}` must have two columns of one type", at)
        joined = ((number, type, lattice) for number, (_, type, lattice) in enumerate(attributes) if lattice)
        relations[name] = Relation(
            name,
            columns,
            at,
            is_equivalence="eqrel" in qualifiers,
            lattices={number: lattices.of_column(type, lattice) for number, type, lattice in joined},
            choice_domains=[_column_numbers(name, columns, domain) for domain in domains],
            rounds_of=source.text if source else None,
        )
    return relations


def check_one_store_fits(relation: Relation) -> None:
    """Of the ways to keep other rows than those derived, only choice and subsumption go together."""
    features = {
        "`eqrel`": relation.is_equivalence,
        "lattice columns": relation.lattices,
        "choice domains": relation.choice_domains,
        "subsumption": relation.has_subsumptions and not relation.choice_domains,
    }
    if len(present := [feature for feature, is_used in features.items() if is_used]) > 1:
        raise unsupported(f"relations with both {present[0]} and {present[1]}", relation.at)


def _with_round(source: RelationName, relations: Mapping[str, Relation]) -> tuple[Column, ...]:
    """The columns of `debug_delta(source)`."""
    if source.text not in relations:
        raise unknown_relation(source.text, relations, source.at)
    columns = relations[source.text].columns
    name = "iteration_" if any(column.name == "iteration" for column in columns) else "iteration"
    return *columns, Column(name, "unsigned", "unsigned")


def _column_numbers(relation: str, columns: Sequence[Column], domain: Iterable[Name]) -> Columns:
    names = [column.name for column in columns]
    for text, at in domain:
        if text not in names:
            raise InputError(f"`{relation}` has no column `{text}`{suggest(text, names)}", at)
    return tuple(sorted({names.index(name.text) for name in domain}))

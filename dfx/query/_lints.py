"""Warnings about legal conditions that can hardly be meant. Without them, a misspelled word would pass any check."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from dfx._errors import suggest
from dfx.datalog import Rules
from dfx.datalog._checking.clauses import Atom, Constant, Term, variables, walk
from dfx.datalog._types import spell
from dfx.query._relation import Relation

_EXAMPLES = {"Value": "@main %2", "Op": "@main scf.for:12", "Block": "@main scf.if:9 ^1.0"}


def lint(rules: Rules, offered: Mapping[str, Relation]) -> Iterator[str]:
    program = rules._program
    for clause in (clause for relation in program.relations.values() for clause in relation.clauses):
        goals = list(walk(clause.body))
        uses: Counter[Term] = Counter(variable for goal in (clause.head, *goals) for variable in variables(goal))
        for atom in goals:
            if isinstance(atom, Atom) and atom.relation in program.hosts:
                relation = offered[atom.relation]
                for column, term, at in zip(relation.columns, atom.terms, atom.places, strict=True):
                    if warning := _warning(relation, column, term, uses[term]):
                        yield f"{at}: {warning}"


def _warning(relation: Relation, column: str, term: Term, uses: int) -> str | None:
    words, type = relation.words.get(column, ()), relation.columns[column]
    if not isinstance(term, Constant):
        if uses == 1 and term.name in words:
            return f'`{term.name}` is a variable, which matches anything; the symbol is written "{term.name}"'
        return None
    symbol = str(term.value)
    if words and symbol not in words:
        hint = suggest(symbol.lower(), list(words)) or f"; it is one of {', '.join(words)}"
        return f"the `{column}` of `{relation.name}` is never {spell(symbol)}{hint}"
    if type in _EXAMPLES and not symbol.startswith("@"):
        return f'{spell(symbol)} names no {type}; a name starts with its function, as in "{_EXAMPLES[type]}"'
    return None

"""Compiles an ordered list of goals to nested Python loops.

The variables that an index gives as a set stay a set until some goal needs their values one by one. If none does, the
set goes into the head whole. `path(x, z) :- path(x, y), edge(y, z)` becomes:

    for v0, s1 in delta.items():
        for v2 in s1:
            if (s3 := k4(v2)):
                out[v0].update(s3)
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from itertools import islice
from typing import Any

from dfx.datalog._checking.clauses import (
    Atom,
    Compute,
    Constant,
    Construct,
    Fold,
    Goal,
    Term,
    Test,
    Variable,
    is_equation,
    variables,
)
from dfx.datalog._evaluation.context import Context
from dfx.datalog._evaluation.effort import GOAL, ROW_OF_A_SET, Effort, length
from dfx.datalog._evaluation.expressions import Namespace, compile_operator
from dfx.datalog._evaluation.groups import Groups, Layout, pack, sort_key
from dfx.datalog._evaluation.planner import plan
from dfx.datalog._evaluation.stores import Store
from dfx.datalog._operators import EQUALS, EXISTS, SELECTORS
from dfx.datalog._records import Compound
from dfx.datalog._relations import Row

_MAX_BLOCKS = 14  # Python compiles at most 20 nested loops

Join = Callable[[Groups, Groups], None]
Search = Callable[..., Iterator[Row]]


def compile_join(
    context: Context,
    head: Atom,
    delta: Atom | None,
    order: list[Goal],
    room: int,
    audit: Callable[[Groups], int],
    effort: Effort | None,
) -> Join:
    """A function `(delta, out)` that adds the rows of `head` to `out`. Both have the layouts of their relations.

    When it has added more than there is `room` for, it calls `audit(out)`, which says how many more it may add.
    If there is an `effort`, every loop is paid for from that.
    """
    writer = _Writer(context, [head, *order, *([delta] if delta else [])], [], "delta, out", effort)
    if delta:
        writer.scan(delta, "delta", context.stores[delta.relation].layout)
    writer.goals(order)
    writer.insert(head, audit)
    return writer.finish(f"room = {room:d}")


def compile_search(
    context: Context,
    body: Sequence[Goal],
    given: Sequence[Variable],
    wanted: Sequence[Term],
    effort: Effort | None = None,
) -> Search:
    """A generator of the values of `wanted`, as tuples, that takes the values of `given`."""
    writer = _Writer(context, body, [*given, *wanted], ", ".join(f"g{number}" for number in range(len(given))), effort)
    writer.names |= {variable: f"g{number}" for number, variable in enumerate(given)}
    writer.goals(plan(body, given, context))
    writer.line(f"yield ({''.join(f'{writer.value(term)}, ' for term in wanted)})")
    return writer.finish()


def _aggregator(context: Context, fold: Fold, effort: Effort | None) -> Callable[..., Any]:
    """A function from the values of the outer variables to that of the aggregate, or to None if it has none."""
    runtime, operator, target = context.runtime, fold.operator, fold.target or Constant(1, fold.at)
    wanted = [*(() if operator.name in SELECTORS else fold.counted), target]
    search = compile_search(context, fold.body, fold.terms, wanted, effort)
    bases = [term.base for term in (fold.initial, target, fold.result) if term]
    combine = compile_operator(runtime, operator, bases, fold.at)
    order_matters = fold.initial or fold.result.base == "float"
    row_key = sort_key([runtime.bases[term.base] for term in wanted])

    @cache  # what an aggregate reads is complete
    def aggregate(*given: Any) -> Any:
        solutions = set(islice(search(*given), 1 if operator is EXISTS else None))
        values = [row[-1] for row in (sorted(solutions, key=row_key) if order_matters else solutions)]
        return reduce(combine, values, given[fold.terms.index(fold.initial)]) if fold.initial else combine(values)

    return aggregate


class _Set:
    """The values of `variables`, packed, in the set that the source calls `name`."""

    def __init__(self, variables: tuple[Variable, ...], name: str) -> None:
        self.variables, self.name = variables, name


class _Writer:
    def __init__(
        self, context: Context, goals: Sequence[Goal], kept: Sequence[Term], parameters: str, effort: Effort | None
    ) -> None:
        self.names: dict[Variable, str] = {}
        self._sets: dict[Term, _Set] = {}  # the variables not yet looped over
        self._uses = Counter([*kept, *(variable for goal in goals for variable in variables(goal))])
        self._context = context
        self._parameters = parameters
        self._turn_cost = len(goals) * GOAL
        self._namespace = Namespace(context.runtime)
        self._share, self._fresh = self._namespace.share, self._namespace.fresh
        self._effort, self._account = effort, effort and self._share(effort)
        self._stages: list[str] = []
        self._lines: list[str] = []
        self._depth = 1

    def line(self, text: str) -> None:
        self._lines.append(" " * self._depth + text)

    def finish(self, prologue: str = "") -> Callable[..., Any]:
        return self._namespace.define([*self._stages, f"def main({self._parameters}):", f" {prologue}", *self._lines])

    def value(self, term: Term) -> str:
        if isinstance(term, Constant):
            return self._share(term.value)
        if waiting := self._sets.get(term):
            self._bound_depth()
            self._loop(pack([self._bind(variable) for variable in waiting.variables]), waiting.name)
            for variable in waiting.variables:
                del self._sets[variable]
        return self.names[term]

    def goals(self, order: list[Goal]) -> None:
        for goal in order:
            self._bound_depth()
            if isinstance(goal, Atom):
                self._atom(goal)
            elif isinstance(goal, Test):
                self._test(goal)
            elif isinstance(goal, Compute):
                self._compute(goal)
            elif isinstance(goal, Construct):
                self._construct(goal)
            else:
                given, total = ", ".join(map(self.value, goal.terms)), self._fresh("v")
                aggregate = self._share(_aggregator(self._context, goal, self._effort))
                self._block(f"if ({total} := {aggregate}({given})) is not None")
                self._match([goal.result], [total])

    def insert(self, head: Atom, audit: Callable[[Groups], int]) -> None:
        layout = self._context.stores[head.relation].layout
        key = self._packed(head, layout.key)
        if whole := self._whole_set(head, layout.value):
            self._pay(f"len({whole.name})", ROW_OF_A_SET)
            self.line(f"out[{key}].update({whole.name}); room -= len({whole.name})")
        else:
            self.line(f"out[{key}].add({self._packed(head, layout.value)}); room -= 1")
        self.line(f"if room < 0: room = {self._share(audit)}(out)")

    def scan(self, atom: Atom, groups: str, layout: Layout) -> None:
        """Loop over whole groups, testing the columns that are already known."""
        cells, values = [self._fresh("v") for _ in layout.key], self._fresh("s")
        self._pay(f"len({groups})", self._turn_cost)
        self._block(f"for {pack(cells)}, {values} in {groups}.items()")
        self._match([atom.terms[number] for number in layout.key], cells)
        self._members([atom.terms[number] for number in layout.value], values)

    def _atom(self, atom: Atom) -> None:
        terms, store = atom.terms, self._context.stores.get(atom.relation)
        key = tuple(number for number, term in enumerate(terms) if self._knows(term))
        value = tuple(number for number, term in enumerate(terms) if number not in key and self._uses[term] > 1)
        if store and terms and len(key) == len(terms):
            self._membership(atom, store)
            return
        if store and not key and len(value) == len(terms) and store.layout.key:
            self.scan(atom, self._share(store.groups), store.layout)
            return
        layout = store.index_for(key, value) if store else Layout(key, value)
        finder = store.index(layout).get if store else self._context.lookups[atom.relation].finder(layout)
        find = f"{self._share(finder)}({self._packed(atom, key)})"
        if atom.negated or not value:
            self._block(f"if {'not ' * atom.negated}{find}")
        else:
            self._block(f"if ({(values := self._fresh('s'))} := {find})")
            self._members([terms[number] for number in layout.value], values)

    def _membership(self, atom: Atom, store: Store) -> None:
        """Test a row whose columns are all known. If some of them are still a set, filter that set in one step."""
        layout = store.layout
        if not layout.key and not store.loses_rows:  # it has no grouping of its own to respect
            for waiting in filter(None, map(self._sets.get, atom.terms)):
                if all(atom.terms.count(variable) == 1 for variable in waiting.variables):
                    layout = Layout.around(map(atom.terms.index, waiting.variables), len(atom.terms))
        key = self._packed(atom, layout.key)
        values = f"{self._share(store.index(layout))}.get({key}, {self._share(frozenset())})"
        if whole := self._whole_set(atom, layout.value):
            before, whole.name = whole.name, self._fresh("s")
            self._block(f"if ({whole.name} := {before} {'-' if atom.negated else '&'} {values})")
        else:
            self._block(f"if {self._packed(atom, layout.value)} {'not ' * atom.negated}in {values}")

    def _members(self, terms: Sequence[Term], values: str) -> None:
        """Match `terms` with the members of the set `values`, which is not empty."""
        free = tuple(dict.fromkeys(term for term in terms if isinstance(term, Variable) and not self._knows(term)))
        if len(free) == len(terms):
            self._sets |= dict.fromkeys(free, _Set(free, values))
        elif not free:
            self._block(f"if {pack([self.value(term) for term in terms])} in {values}")
        else:
            cells = [self._fresh("v") for _ in terms]
            self._loop(pack(cells), values)
            self._match(terms, cells)

    def _whole_set(self, atom: Atom, columns: Sequence[int]) -> _Set | None:
        terms = tuple(atom.terms[number] for number in columns)
        waiting = self._sets.get(terms[0]) if terms else None
        return waiting if waiting and waiting.variables == terms else None

    def _packed(self, atom: Atom, columns: Sequence[int]) -> str:
        return pack([self.value(atom.terms[number]) for number in columns])

    def _match(self, terms: Sequence[Term], cells: Sequence[str]) -> None:
        """Name the variables that `cells` bind, and test the rest."""
        known = []
        for term, cell in zip(terms, cells, strict=True):
            if isinstance(term, Variable) and not self._knows(term):
                self.names[term] = cell
            else:
                known.append((term, cell))
        if tests := [
            self._namespace.apply(EQUALS, [term], [cell, self.value(term)], None, term.at) for term, cell in known
        ]:
            self._block(f"if {' and '.join(tests)}")

    def _test(self, test: Test) -> None:
        for term, other in (test.terms, test.terms[::-1]) if is_equation(test) else ():
            if isinstance(term, Variable) and not self._knows(term):
                self._assign(term, self.value(other))
                return
        cells = [self.value(term) for term in test.terms]
        self._block("if " + self._namespace.apply(test.operator, test.terms, cells, None, test.at))

    def _compute(self, goal: Compute) -> None:
        operator, result = goal.operator, goal.result
        source = self._namespace.apply(operator, goal.terms, [self.value(term) for term in goal.terms], result, goal.at)
        source = self._namespace.wrapped(source, operator, result)
        self.line(f"{(computed := self._fresh('v'))} = {source}")
        if operator.generates:
            if self._knows(result):
                self._block(f"if {self.value(result)} in {computed}")
            else:
                self._loop(self._bind(result), computed, self._share(length))
            return
        if result.base == "symbol":
            self._pay(f"len({computed})", 1)
        self._match([result], [computed])

    def _construct(self, goal: Construct) -> None:
        base = self._context.runtime.bases[goal.result.base]
        assert isinstance(base, Compound)
        tag = base.tags[goal.branch.text]
        if not self._knows(goal.result):
            known = tuple(number for number, term in enumerate(goal.terms) if self._knows(term))
            cells = [self.value(goal.terms[number]) for number in known]
            if len(known) == len(goal.terms):
                self._assign(goal.result, f"{self._share(base.numbers)}[{tag:d}, {', '.join(cells)}]")
                return
            found = self._fresh("s")
            self.line(f"{found} = {self._share(base.having)}({tag:d}, {self._share(known)}, {pack(cells)})")
            self._loop(self._bind(goal.result), found)
        content, cells = self._fresh("v"), [self._fresh("v") for _ in goal.terms]
        self._block(f"if ({content} := {self._share(base.contents)}[{self.value(goal.result)}])[0] == {tag:d}")
        self.line(f"_, {', '.join(cells)} = {content}")
        self._match(goal.terms, cells)

    def _assign(self, variable: Variable, source: str) -> None:
        self.line(f"{(cell := self._fresh('v'))} = {source}")
        self._match([variable], [cell])

    def _loop(self, targets: str, items: str, measure: str = "len") -> None:
        self._pay(f"{measure}({items})", self._turn_cost)
        self._block(f"for {targets} in {items}")

    def _pay(self, count: str, each: int) -> None:
        if self._effort:
            self.line(f"{self._account}.left -= {count} * {each:d} + {GOAL:d}")
            self.line(f"if {self._account}.left < 0: raise {self._account}.excess()")

    def _block(self, header: str) -> None:
        self.line(f"{header}:")
        self._depth += 1

    def _bound_depth(self) -> None:
        """Past a depth, turn the loops so far into a generator and go on in a loop over that."""
        if self._depth > _MAX_BLOCKS:
            state = pack(list(dict.fromkeys(re.findall(r"\b[vs][0-9]+\b", " ".join(self._lines)))))  # every local
            stage = f"{self._fresh('stage')}({self._parameters})"
            self.line(f"yield {state}")
            self._stages += [f"def {stage}:", *self._lines]
            self._lines, self._depth = [f" for {state} in {stage}:"], 2

    def _knows(self, term: Term) -> bool:
        return isinstance(term, Constant) or term in self.names or term in self._sets

    def _bind(self, variable: Variable) -> str:
        self.names[variable] = self._fresh("v")
        return self.names[variable]

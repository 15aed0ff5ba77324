"""Compiles an ordered list of goals to nested Python loops.

The source holds only our own templates and numbered names. Constants, indexes and locations reach it through its
namespace, so no text from rules or facts ever becomes code.

A variable that an index gives as a set stays a set until some goal needs its values one by one. If none does, the set
goes into the head whole. `path(x, z) :- path(x, y), edge(y, z)` becomes:

    for v0, s1 in delta.items():
        for v2 in s1:
            if (s3 := k4(v2)):
                out[v0].update(s3)
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import count
from typing import Any, Protocol

from dfx.datalog._checking.clauses import Atom, Compute, Constant, Fold, Goal, Term, Test, Variable, variables
from dfx.datalog._evaluation import effort as _effort
from dfx.datalog._evaluation import functions as operators
from dfx.datalog._evaluation.effort import Effort
from dfx.datalog._evaluation.stores import Columns, Groups, layout, pack
from dfx.datalog._syntax.tree import Row

_MAX_BLOCKS = 14  # Python compiles at most 20 nested loops

Join = Callable[[Groups, Groups], None]
Search = Callable[..., Iterator[Row]]


class Context(Protocol):
    """What compiled code reads."""

    word_size: int
    max_tuples: int
    concatenate: Callable[..., str]

    def order(self, body: Sequence[Goal], bound: Sequence[Variable]) -> list[Goal]: ...
    def finder(self, relation: str, key: Columns, value: Columns) -> Callable[[Any], Any]: ...
    def stored(self, relation: str) -> Groups | None: ...


def compile_join(
    context: Context,
    head: Atom,
    delta: Atom | None,
    order: list[Goal],
    audit: Callable[[Groups], int],
    effort: Effort | None,
) -> Join:
    """A function `(delta, out)` that adds the rows of `head` to `out`.

    Whenever it may have gone past the limit on tuples it calls `audit(out)`, which says how many more it may add.
    If there is an `effort`, every loop is paid for from that.
    """
    writer = _Writer(context, [head, *order, *([delta] if delta else [])], [], "delta, out", effort)
    if delta:
        writer.scan(delta, "delta")
    writer.goals(order)
    writer.insert(head, audit)
    return writer.finish(f"room = {context.max_tuples:d}")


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
    writer.goals(context.order(body, given))
    writer.line(f"yield ({''.join(f'{writer.value(term)}, ' for term in wanted)})")
    return writer.finish()


def _aggregator(context: Context, fold: Fold, effort: Effort | None) -> Callable[..., int | None]:
    search = compile_search(context, fold.body, fold.terms, [fold.value or Constant(1, fold.at), *fold.counted], effort)

    @cache  # what an aggregate reads is complete
    def aggregate(*given: Any) -> int | None:
        if fold.operator in ("count", "sum"):
            return sum(int(row[0]) for row in set(search(*given)))
        return (min if fold.operator == "min" else max)((int(row[0]) for row in search(*given)), default=None)

    return aggregate


class _Writer:
    def __init__(
        self, context: Context, goals: Sequence[Goal], kept: Sequence[Term], parameters: str, effort: Effort | None
    ) -> None:
        self.names: dict[Variable, str] = {}
        self._sets: dict[Variable, str] = {}  # the variables not yet looped over
        self._uses = Counter([*kept, *(variable for goal in goals for variable in variables(goal))])
        self._context = context
        self._parameters = parameters
        self._effort = effort
        self._turn_cost = len(goals) * _effort.GOAL
        self._numbers = count()
        self._namespace: dict[str, Any] = {**operators.FUNCTIONS, "concatenate": context.concatenate}
        self._stages: list[str] = []
        self._lines: list[str] = []
        self._depth = 1

    def line(self, text: str) -> None:
        self._lines.append(" " * self._depth + text)

    def finish(self, prologue: str = "") -> Callable[..., Any]:
        source = [*self._stages, f"def run({self._parameters}):", f" {prologue}", *self._lines]
        exec("\n".join(source), self._namespace)
        return self._namespace.pop("run")  # type: ignore[no-any-return]

    def value(self, term: Term) -> str:
        if isinstance(term, Constant):
            return self._share(term.value)
        if term in self._sets:
            self._bound_depth()
            self._loop(self._bind(term), self._sets.pop(term))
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
            else:
                given = ", ".join(map(self.value, goal.terms))
                total = Variable("", goal.at)
                call = f"{self._share(_aggregator(self._context, goal, self._effort))}({given})"
                self._block(f"if ({self._bind(total)} := {call}) is not None")
                self._assign(goal.result, self._wrap(self.names[total], goal.result))

    def insert(self, head: Atom, audit: Callable[[Groups], int]) -> None:
        key = pack([self.value(term) for term in head.terms[:-1]])
        last = head.terms[-1] if head.terms else None
        if isinstance(last, Variable) and last in self._sets:
            lasts = self._paid(self._sets[last], _effort.ROW_OF_A_SET)
            self.line(f"out[{key}].update({lasts}); room -= len({self._sets[last]})")
        else:
            self.line(f"out[{key}].add({self.value(last) if last else '()'}); room -= 1")
        self.line(f"if room < 0: room = {self._share(audit)}(out)")

    def scan(self, atom: Atom, groups: str) -> None:
        """Loop over whole groups, testing the columns that are already known."""
        cells, lasts = [self._fresh("v") for _ in atom.terms[:-1]], self._fresh("s")
        self._loop(f"{pack(cells)}, {lasts}", f"{groups}.items()")
        self._match(atom.terms[:-1], cells)
        if atom.terms:
            last = atom.terms[-1]
            if isinstance(last, Variable) and not self._knows(last):
                self._sets[last] = lasts
            else:
                self._block(f"if {self.value(last)} in {lasts}")

    def _atom(self, atom: Atom) -> None:
        terms, whole = atom.terms, layout(len(atom.terms))
        key = tuple(number for number, term in enumerate(terms) if self._knows(term))
        value = tuple(number for number, term in enumerate(terms) if number not in key and self._uses[term] > 1)
        stored = self._context.stored(atom.relation) is not None
        if stored and not key and len(value) == len(terms) > 1:
            self.scan(atom, self._share(self._context.stored(atom.relation)))
            return
        if stored and terms and len(key) == len(terms):
            self._membership(atom)
            return
        if stored and key == whole[0]:
            value = whole[1]  # no index is cheaper than the one that exists
        cells = pack([self.value(terms[number]) for number in key])
        find = f"{self._share(self._context.finder(atom.relation, key, value))}({cells})"
        free = [term for term in (terms[number] for number in value) if isinstance(term, Variable)]
        if atom.negated or not free:
            self._block(f"if {'not ' * atom.negated}{find}")
        elif len(free) == 1:
            found = self._sets[free[0]] = self._fresh("s")
            self._block(f"if ({found} := {find})")
        else:
            names = [self._fresh("v") for _ in free]
            self._loop(pack(names), f"{find} or ()")
            self._match(free, names)

    def _membership(self, atom: Atom) -> None:
        *prefix, last = atom.terms
        key = pack([self.value(term) for term in prefix])
        lasts = f"{self._share(self._context.stored(atom.relation))}.get({key}, {self._share(frozenset())})"
        if isinstance(last, Variable) and last in self._sets:
            before, self._sets[last] = self._sets[last], self._fresh("s")
            self._block(f"if ({self._sets[last]} := {before} {'-' if atom.negated else '&'} {lasts})")
        else:
            self._block(f"if {self.value(last)} {'not ' * atom.negated}in {lasts}")

    def _match(self, terms: Sequence[Term], cells: list[str]) -> None:
        """Name the variables that `cells` bind, and test the rest."""
        tests = []
        for term, cell in zip(terms, cells, strict=True):
            if isinstance(term, Variable) and not self._knows(term):
                self.names[term] = cell
            else:
                tests.append(f"{cell} == {self.value(term)}")
        if tests:
            self._block(f"if {' and '.join(tests)}")

    def _test(self, test: Test) -> None:
        for term, other in (test.terms, test.terms[::-1]):
            if isinstance(term, Variable) and not self._knows(term):
                self._assign(term, self.value(other))
                return
        cells = [self.value(term) for term in test.terms]
        self._block("if " + operators.TESTS[test.operator].format(*cells, at=self._share(test.at)))

    def _compute(self, goal: Compute) -> None:
        operator, first = goal.operator, goal.terms[0]
        if isinstance(first.value, str) if isinstance(first, Constant) else first.base == "symbol":
            operator = {"+": "cat", "as": "copy", "to_number": "parse", "to_unsigned": "parse"}.get(operator, operator)
        cells, bits = [self.value(term) for term in goal.terms], self._context.word_size
        source = (operators.WRAPPING.get(operator) or operators.EXACT[operator]).format(
            *cells,
            all=", ".join(cells),
            at=self._share(goal.at),
            mask=(1 << bits) - 1,
            shift=bits - 1,
            signed=goal.result.base == "number",
        )
        if operator in ("cat", "substr"):
            source = self._paid(source, 1)
        if operator != "range":
            self._assign(goal.result, self._wrap(source, goal.result) if operator in operators.WRAPPING else source)
        elif self._knows(goal.result):
            self._block(f"if {self.value(goal.result)} in {source}")
        else:
            self._loop(self._bind(goal.result), source)

    def _wrap(self, source: str, result: Variable) -> str:
        half = 1 << self._context.word_size - 1
        if result.base == "unsigned":
            return f"({source}) & {2 * half - 1}"
        return f"(({source}) + {half} & {2 * half - 1}) - {half}"

    def _assign(self, variable: Variable, source: str) -> None:
        if self._knows(variable):
            self._block(f"if {self.value(variable)} == ({source})")
        else:
            self.line(f"{self._bind(variable)} = {source}")

    def _loop(self, targets: str, items: str) -> None:
        self._block(f"for {targets} in {self._paid(items, self._turn_cost)}")

    def _paid(self, items: str, each: int) -> str:
        return f"{self._share(self._effort.spend)}({items}, {each:d})" if self._effort else items

    def _block(self, header: str) -> None:
        self.line(f"{header}:")
        self._depth += 1

    def _bound_depth(self) -> None:
        """Past a depth, turn the loops so far into a generator and go on in a loop over that."""
        if self._depth > _MAX_BLOCKS:
            state = pack([*self.names.values(), *self._sets.values()])
            stage = f"{self._fresh('stage')}({self._parameters})"
            self.line(f"yield {state}")
            self._stages += [f"def {stage}:", *self._lines]
            self._lines, self._depth = [f" for {state} in {stage}:"], 2

    def _knows(self, term: Term) -> bool:
        return isinstance(term, Constant) or term in self.names or term in self._sets

    def _bind(self, variable: Variable) -> str:
        self.names[variable] = self._fresh("v")
        return self.names[variable]

    def _share(self, value: object) -> str:
        name = self._fresh("k")
        self._namespace[name] = value
        return name

    def _fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

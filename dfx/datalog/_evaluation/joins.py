"""Lowers an ordered list of goals to the steps of a plan.

Each variable lives in a register. With the new rows of `path`, `path(x, z) :- path(x, y), edge(y, z)` becomes:

    scan    path, new rows    x, y = its fields
    probe   edge by y         z = its second field
    insert  path              x, z
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import count

from dfx._errors import Location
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
from dfx.datalog._core.engine import Stopped
from dfx.datalog._core.library import C
from dfx.datalog._core.plans import Plan, Register, Step
from dfx.datalog._core.tables import Ordering, Table
from dfx.datalog._evaluation.aggregates import Aggregation
from dfx.datalog._evaluation.context import Context
from dfx.datalog._evaluation.equivalences import reading_classes
from dfx.datalog._evaluation.lookups import Answers, generated
from dfx.datalog._evaluation.operations import PYTHON, Operation, Site, code_for, operation_for, python_function
from dfx.datalog._evaluation.planner import Bounds, Choice, plan
from dfx.datalog._evaluation.stores import Merger, Store
from dfx.datalog._operators import AUTOINC, EXISTS, RANGE, SELECTORS, Operator
from dfx.datalog._records import Compound
from dfx.datalog._relations import Row
from dfx.datalog._types import INTEGERS

_IDENTITY = ("equal", "unequal", "rows_differ")  # these compare symbols without reading them


def compile_join(
    context: Context, head: Atom, order: Sequence[Choice], rows: Mapping[int, int], target: Table | Merger
) -> Plan:
    """A plan that puts the rows of `head` in `target`. `rows` has, by an atom's `id`, which of its rows it reads."""
    writer = _Writer(context, order, head.terms, rows)
    writer.goals()
    return writer.insert(writer.registers(head.terms), target)


class Search:
    """Finds the distinct values of the terms `wanted`, for values of the variables `given`."""

    def __init__(
        self, context: Context, body: Sequence[Goal], given: Sequence[Variable], wanted: Sequence[Term]
    ) -> None:
        runtime = context.runtime
        self._given, self._found = (
            Store(runtime, [runtime.bases[term.base] for term in terms]) for terms in (given, wanted)
        )
        writer = _Writer(context, plan(reading_classes(body, context.stores), given, wanted, context), wanted, {})
        if given:
            writer.start(self._given.table, given, C.ALL_ROWS)
        writer.goals()
        self._plan = writer.insert(writer.registers(wanted), self._found.table)

    def run(self, given: Row = (), enough: int = 0) -> Store:
        """The result is valid until the next run. With `enough`, it may stop once it has that many rows."""
        found = self._found.table
        found.clear()
        self._given.table.clear()
        self._given.add([given])
        found.struct.limit = enough
        try:
            self._plan.run()
        except Stopped as stop:
            if (stop.status, stop.culprit) != (C.TOO_MANY_ROWS, found.address):
                raise
        found.struct.limit = 0
        found.publish()
        return self._found


class _Writer:
    def __init__(
        self, context: Context, order: Sequence[Choice], wanted: Sequence[Term], rows: Mapping[int, int]
    ) -> None:
        self._context, self._runtime, self._order, self._rows = context, context.runtime, order, rows
        self._wanted = set(wanted)
        self._uses = Counter([*wanted, *[variable for choice in order for variable in variables(choice.goal)]])
        self._steps: list[Step] = []
        self._registers: dict[Term, Register] = {}
        self._constants: dict[int, Register] = {}  # by their words
        self._fresh = count().__next__
        self._is_parallel = True
        self._selection: Fold | None = None  # the `min` or `max` that has this body
        self._may_repeat = False  # whether two solutions can agree on all that is wanted

    # ---- The two ends of a plan

    def start(self, table: Table, given: Sequence[Variable], rows: int) -> Register:
        """Take the `given` variables from the rows of `table`. The result holds the number of the row."""
        outputs = [(field, self._fresh()) for field in range(len(given) + 1)]
        self._registers |= {variable: register for variable, (_, register) in zip(given, outputs, strict=False)}
        self._steps.append(Step("scan", (), outputs, table, rows=rows))
        return outputs[-1][1]

    def insert(self, cells: Sequence[Register], target: Table | Merger) -> Plan:
        if isinstance(target, Merger):
            return self._finish(Step("insert", cells, subject=target))
        self._is_parallel &= not target.struct.on_limit  # what that does depends on when it is called
        return self._finish(Step("insert", cells, table=target))

    def _finish(self, last: Step, *, may_drop_repeats: bool = True) -> Plan:
        steps, constants = [*self._steps, last], {register: word for word, register in self._constants.items()}
        is_parallel = self._is_parallel and not (
            self._runtime.is_ordered and any(step.access == C.ADDS_VALUES for step in steps)
        )
        return Plan(self._runtime.engine, steps, constants, is_parallel=is_parallel, may_drop_repeats=may_drop_repeats)

    # ---- Registers

    def registers(self, terms: Iterable[Term]) -> list[Register]:
        return [
            self._word(self._runtime.word(term)) if isinstance(term, Constant) else self._registers[term]
            for term in terms
        ]

    def _word(self, word: int) -> Register:
        if word not in self._constants:
            self._constants[word] = self._fresh()
        return self._constants[word]

    def _knows(self, term: Term) -> bool:
        return isinstance(term, Constant) or term in self._registers

    def _match(self, term: Term, register: Register) -> None:
        """Give `term` the value of `register`, or test that it has it."""
        if self._knows(term):
            self._require(self._apply("equal", *self.registers([term]), register))
        else:
            self._registers[term] = register

    def _require(self, condition: Register) -> None:
        self._steps.append(Step("filter", [condition], fanout=0.5))

    def _apply(self, code: str, *inputs: Register) -> Register:
        """An operator of the core that only looks at its words."""
        return self._computed(Operation(self._runtime, code, len(inputs)), inputs, C.PRIVATE)

    def _computed(self, operation: Operation, inputs: Sequence[Register], access: int) -> Register:
        self._steps.append(Step("compute", inputs, [(0, result := self._fresh())], subject=operation, access=access))
        return result

    # ---- Goals

    def goals(self) -> None:
        for choice in self._order:
            goal = choice.goal
            if isinstance(goal, Atom):
                self._atom(goal, choice)
            elif isinstance(goal, Test):
                self._test(goal)
            elif isinstance(goal, Compute):
                self._compute(goal)
            elif isinstance(goal, Construct):
                self._construct(goal, choice.rows)
            else:
                self._aggregate(goal)

    def _atom(self, atom: Atom, choice: Choice) -> None:
        key = tuple([number for number, term in enumerate(atom.terms) if self._knows(term)])
        rows, lookup = self._rows.get(id(atom), C.ALL_ROWS), self._context.lookups.get(atom.relation)
        if lookup and lookup.can_answer(key):
            self._ask(lookup.answers(key), atom.terms, key, atom.negated)
            return
        table = (lookup.whole if lookup else self._context.stores[atom.relation]).table
        if rows == C.NEW_ROWS:  # they are few, and no index tells them apart
            self._expand(Step("scan", table=table, rows=rows, fanout=choice.rows), enumerate(atom.terms))
        elif len(key) == len(atom.terms):
            self._steps.append(Step("contains", self.registers(atom.terms), (), table, rows=rows, option=atom.negated))
        else:
            self._probe(table, atom.terms, key, atom.negated, choice, rows)

    def _probe(
        self, table: Table, terms: Sequence[Term], key: tuple[int, ...], negated: bool, choice: Choice | None, rows: int
    ) -> None:
        inputs = self.registers([terms[number] for number in key])
        free = [(number, term) for number, term in enumerate(terms) if number not in key]
        step = Step("probe", inputs, (), table, rows=rows, fanout=choice.rows if choice else 1)
        if negated or all(self._uses[term] == 1 for _, term in free):
            self._steps.append(step._replace(action="has_key", index=table.index(key), option=negated))
        elif choice and choice.bounds:
            self._expand(self._within(step, terms, key, choice.bounds), free)
        elif key or not choice:
            self._expand(step._replace(index=table.index(key)), free)
        else:
            self._expand(step._replace(action="scan"), free)

    def _within(self, probe: Step, terms: Sequence[Term], key: tuple[int, ...], bounds: Bounds) -> Step:
        lower, upper = bounds
        present = [bound for bound in bounds if bound]
        ordering = Ordering(present[-1].column, present[0].column, self._runtime.codecs[present[0].term.base].kind)
        flags = [self._enough(terms, key, bounds)]
        if lower:
            flags.append(C.ABOVE if lower.is_strict else C.AT_LEAST)
        if upper:
            flags.append(C.BELOW if upper.is_strict else C.AT_MOST)
        assert probe.table is not None
        return probe._replace(
            action="probe_range",
            inputs=[*probe.inputs, *self.registers(bound.term for bound in present)],
            index=probe.table.index(key, ordering),
            option=sum(1 << flag for flag in flags),
        )

    def _enough(self, terms: Sequence[Term], key: tuple[int, ...], bounds: Bounds) -> int:
        """Which rows within `bounds` the plan needs. One is enough if it only tests them, or takes their extreme."""
        column, *others = bounds.columns
        variable = terms[column]
        unread = (term for number, term in enumerate(terms) if number not in key and number != column)
        if others or variable.base not in INTEGERS or any(self._uses[term] > 1 for term in unread):
            return int(C.EVERY_ROW)
        other_uses = self._uses[variable] - 1 - sum(bound is not None for bound in bounds)
        if self._selection and self._selection.target is variable and other_uses == 1:
            return int(C.LEAST_ROW if self._selection.operator.name == "min" else C.GREATEST_ROW)
        return int(C.EVERY_ROW if other_uses else C.LEAST_ROW)

    def _expand(self, step: Step, fields: Iterable[tuple[int, Term]]) -> None:
        """Add a step that gives rows, and match these fields of each."""
        matched = [(field, self._fresh(), term) for field, term in fields]
        self._steps.append(step._replace(outputs=[(field, register) for field, register, _ in matched]))
        for _, register, term in matched:
            self._may_repeat |= not (self._knows(term) or term in self._wanted)
            self._match(term, register)

    def _ask(self, answers: Answers, terms: Sequence[Term], key: tuple[int, ...], negated: bool = False) -> None:
        inputs = self.registers([terms[number] for number in key])
        questions = answers.questions.table
        self._steps.append(Step("ask", inputs, (), questions, option=answers.function.number, keeps=answers))
        self._is_parallel = False
        self._probe(answers.rows.table, terms, key, negated, None, C.ALL_ROWS)

    def _test(self, test: Test) -> None:
        if is_equation(test):
            known, other = test.terms if self._knows(test.terms[0]) else test.terms[::-1]
            self._match(other, *self.registers([known]))
        else:
            self._require(self._call(self._site(test.operator, test.terms, "unsigned", test.at), test.terms))

    def _site(self, operator: Operator, terms: Sequence[Term], result: str, at: Location) -> Site:
        bases = self._runtime.bases
        starts_with_constant = bool(terms) and isinstance(terms[0], Constant)
        return Site(operator, [bases[term.base] for term in terms], bases[result], at, starts_with_constant)

    def _call(self, site: Site, terms: Sequence[Term]) -> Register:
        code, inputs = code_for(site), self.registers(terms)
        if code == "same_bits":
            return inputs[0]
        access = C.PRIVATE
        if site.result.kind == "symbol":
            access = C.ADDS_VALUES
        elif code not in _IDENTITY and any(base.kind == "symbol" for base in site.arguments):
            access = C.READS_VALUES
        self._is_parallel &= not code.startswith(PYTHON)
        operation = operation_for(self._runtime, site)
        if site.operator.name in SELECTORS:  # they take any number of arguments, two at a time
            return reduce(lambda *pair: self._computed(operation, pair, access), inputs)
        return self._computed(operation, inputs, access)

    def _compute(self, goal: Compute) -> None:
        operator, terms, result, at = goal
        site, arguments = self._site(operator, terms, result.base, at), tuple(range(len(terms)))
        if operator is AUTOINC:
            self._probe(self._runtime.counters[result], (*terms, result), arguments, False, None, C.ALL_ROWS)
        elif operator is RANGE and self._knows(result) and result.base in INTEGERS:
            sign = "signed" if result.base == "number" else "unsigned"
            self._require(self._apply(f"in_range_{sign}", *self.registers((result, *terms))))
        elif operator is RANGE:
            kind = self._runtime.codecs[result.base].kind
            step = Step(
                "range", self.registers(terms), subject=operation_for(self._runtime, site), option=kind, fanout=8
            )
            self._expand(step, [(0, result)])
        elif operator.generates:
            answers = generated(self._runtime, python_function(site), [*site.arguments, site.result], at)
            self._ask(answers, (*terms, result), arguments)
        else:
            self._match(result, self._call(site, terms))

    def _construct(self, goal: Construct, rows: float) -> None:
        base, table = self._runtime.bases[goal.result.base], self._runtime.records[goal.result.base]
        assert isinstance(base, Compound)
        tag, fields = self._word(base.tags[goal.branch.text]), list(enumerate(goal.terms, 1))
        known = [(field, term) for field, term in fields if self._knows(term)]
        inputs = [tag, *self.registers([term for _, term in known])]
        if self._knows(goal.result):
            outputs = [(field, self._fresh()) for field in range(len(fields) + 1)]
            self._steps.append(Step("unpack", self.registers([goal.result]), outputs, table, access=C.READS_VALUES))
            self._require(self._apply("equal", outputs[0][1], tag))
            for term, (_, register) in zip(goal.terms, outputs[1:], strict=True):
                self._match(term, register)
        elif len(known) == len(fields):
            inputs += [self._word(0) for _ in range(table.arity - len(inputs))]
            self._steps.append(
                Step("pack", inputs, [(table.arity, cell := self._fresh())], table, access=C.ADDS_VALUES)
            )
            self._match(goal.result, cell)
        else:
            self._is_parallel = False  # another step may add records while this one reads them
            step = Step("probe", inputs, (), table, table.index((0, *[field for field, _ in known])), fanout=rows)
            self._expand(step, [(table.arity, goal.result), *[each for each in fields if each not in known]])

    def _aggregate(self, fold: Fold) -> None:
        name = fold.operator.name
        outer = sorted(fold.terms, key=lambda variable: variable is fold.initial)  # the core wants that last
        aggregation = Aggregation(self._runtime, fold, len(outer))
        aggregation.set_body(self._aggregate_body(fold, outer, aggregation))
        total, solutions = self._fresh(), self._fresh()
        self._steps.append(Step("aggregate", self.registers(outer), [(0, total), (1, solutions)], subject=aggregation))
        self._is_parallel = False
        if name in (*SELECTORS, "mean"):
            self._require(solutions)
        if name == "count":
            total = solutions
        elif fold.operator is EXISTS:
            total = self._apply("unequal", solutions, self._word(0))
        self._match(fold.result, total)

    def _aggregate_body(self, fold: Fold, outer: Sequence[Variable], aggregation: Aggregation) -> Plan:
        counts_repeats = fold.operator is not EXISTS and fold.operator.name not in SELECTORS
        target = fold.target or Constant(1, fold.at)
        counted = fold.counted if counts_repeats else ()
        wanted = [*counted, target]
        body = _Writer(self._context, plan(fold.body, outer, [*outer, *wanted], self._context), [*outer, *wanted], {})
        group = body.start(aggregation.groups, outer, C.NEW_ROWS)
        if fold.operator.name in SELECTORS:
            body._selection = fold
        body.goals()
        body._is_parallel = False
        (value,) = body.registers([target])
        if counts_repeats and (body._may_repeat or aggregation.depends_on_order):
            return body.insert([group, *body.registers(counted), value], aggregation.keep_solutions())
        return body._finish(
            Step("accumulate", [group, value], subject=aggregation.state), may_drop_repeats=not counts_repeats
        )

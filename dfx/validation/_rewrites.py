"""Runs the public functions of a program before and after a rewrite, and compares the outcomes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

from dfx._errors import Location
from dfx._facts import Facts
from dfx._rewrite import Rewrite
from dfx.dialects import Dialect, Runs
from dfx.graphs import reachable
from dfx.interpreter import Observer, Outcome, Trap, run
from dfx.interpreter._outcome import OUT_OF_FUEL
from dfx.ir import Block, Op, Program, Value, parse
from dfx.validation._coverage import Coverage, ValidationError
from dfx.validation._inputs import Arguments, entry_points, parameters_of, shown, shown_call
from dfx.validation._trials import Trial, earlier_calls, first_fault

_SLOWDOWN = 20
"""How many times as long a run may become before it counts as endless."""


def validate_rewrite(
    program: Program, rewrite: Callable[[Program], object], *, dialects: Iterable[Dialect] = (), name: str = ""
) -> str:
    """Apply `rewrite`, and compare the results, memory, calls and faults of each public function that it affects.

    Where the program had undefined behaviour, any outcome is right. On a fault the program stays rewritten.
    """
    name = name or str(getattr(rewrite, "name", None) or getattr(rewrite, "__name__", "the rewrite"))
    dialects = list(dialects) or (rewrite._own_dialects() if isinstance(rewrite, Rewrite) else [])
    before = Facts(parse(program.text(locations=True), program.name, allow_unregistered=True), dialects=dialects)
    # The copy has lost the names and the places that the user's file has.
    as_given = {_path(op): (op.location, parameters_of(op)) for op in entry_points(Facts(program, dialects=dialects))}
    rewrite(program)
    after, coverage = Facts(program, dialects=dialects), Coverage()
    if not (affected := _affected(before, after)):
        return "it changed nothing"
    originals, rewritten = ({_path(op): op for op in entry_points(facts)} for facts in (before, after))
    compared, left = {path: old for path, old in originals.items() if path in affected}, []
    for path, old in compared.items():
        new, place = rewritten.get(path), as_given[path][0]
        if new is None:
            raise ValidationError(f"{name} removes the public function {path}", place)
        if _interface(new) != _interface(old):
            raise ValidationError(f"{name} changes the type of the public function {path}", place)
    earlier = [(_path(function), given) for function, given in earlier_calls(before)]
    for path, old in compared.items():
        new, place = rewritten[path], as_given[path][0]
        for calls in ([], earlier) if earlier else ([],):
            old_calls, new_calls = ([(own[each], given) for each, given in calls] for own in (originals, rewritten))
            compare = partial(_compare, _Subject(before, old, old_calls), _Subject(after, new, new_calls))
            if found := first_fault(path, old, [before, after], compare, coverage):
                made = [shown_call(each, as_given[each][1], given) for each, given in (*calls, (path, found[0]))]
                raise ValidationError(
                    f"{name} changes what {path} does\n  for {', then '.join(made)}\n  {found[1]}", place
                )
        if path not in coverage.runs and old.parent is before.program.module:
            left.append(old)
    if left and any(type.text.startswith(("tensor<", "!stream.")) for type in before.program.types()):
        from dfx.validation._modules import compare_programs

        compare_programs(before, after, [str(op.symbol) for op in left], name, coverage)
    coverage.require_some(name, Location(program.name))
    return str(coverage)


def _interface(function: Op) -> list[str]:
    """The types of its parameters. A resource may get a lifetime."""
    return [each.type.text.partition("!stream.resource")[0] for each in function.regions[0][0].arguments]


# What a rewrite affects


def _path(op: Op) -> str:
    """Such as `@main`, or `@library::@f` in a nested module."""
    outer = [f"@{each.symbol or _ordinal(each)}" for each in reversed(list(op.ancestors)[:-1])]
    return "::".join([*outer, f"@{op.symbol or '<initializer>'}"])


def _ordinal(module: Op) -> str:
    return f"<module {list(filter(_is_module, module.block.ops if module.block else ())).index(module)}>"


def _affected(before: Facts, after: Facts) -> set[str]:
    """The symbols whose ops differ, and all that mention them. An initializer comes before every function."""
    old, new = (_definitions(facts.program) for facts in (before, after))
    changed = [path for path in old | new if list(map(_shape, old[path])) != list(map(_shape, new[path]))]
    users: dict[str, set[str]] = defaultdict(set)
    for facts, definitions in ((before, old), (after, new)):
        for path, ops in definitions.items():
            for op in (each for outer in ops for each in outer.walk()):
                for target in filter(None, (facts.explorer.lookup(op, symbol) for symbol in op.mentioned_symbols)):
                    users[_path(next(each for each in (target, *target.ancestors) if _is_definition(each)))].add(path)
    found = set(reachable(changed, users.__getitem__))
    return {*old, *found} if any(path.endswith("@<initializer>") for path in found) else found


def _is_definition(op: Op) -> bool:
    return op.parent is None or (not _is_module(op) and all(map(_is_module, op.ancestors)))


def _is_module(op: Op) -> bool:
    return op.dialect == "builtin" and bool(op.regions)


def _definitions(program: Program) -> dict[str, list[Op]]:
    found = defaultdict(list)
    for op in program.ops()[1:]:
        if _is_definition(op):
            found[_path(op)].append(op)
    return found


def _shape(definition: Op) -> list[Hashable]:
    """All that it is but for names and locations, in a form that compares between programs."""
    ops = definition.walk()
    blocks = {block: n for n, block in enumerate(block for op in ops for region in op.regions for block in region)}
    values = [*(each for block in blocks for each in block.arguments), *(each for op in ops for each in op.results)]
    numbers = {value: n for n, value in enumerate(values)}
    shape: list[Hashable] = [value.type.text for value in values]
    for op in ops:
        attributes = tuple((key, str(attribute)) for key, attribute in op.attributes.items())
        places = (*map(numbers.get, op.operands), *map(blocks.get, op.successors), op.block and blocks.get(op.block))
        shape.append((op.name, attributes, places, tuple(map(len, op.regions))))
    return shape


# One input


class _Subject(NamedTuple):
    facts: Facts
    function: Op
    earlier_calls: list[tuple[Op, Arguments]]

    def run(self, arguments: Arguments, fuel: int, *, garbage: bool) -> Outcome:
        facts, function, calls = self
        return run(facts, function, arguments, fuel=fuel, observer=_Races(facts), after=calls, garbage=garbage)


def _compare(old: _Subject, new: _Subject, arguments: Arguments, fuel: int) -> Trial:
    before = old.run(arguments, fuel, garbage=False)
    if not before.is_defined:
        return Trial(before, is_checked=False)
    after = new.run(arguments, _SLOWDOWN * max(before.fuel_used, 1_000), garbage=True)
    # Whoever handles a failed assertion can see the memory too.
    agrees = before.trap == after.trap and after._replace(trap=None).agrees_with(before._replace(trap=None))
    return Trial(before, True, None if agrees else _difference(before, after))


class _Races(Observer):
    """Stops a run in which two iterations of a parallel loop touch one byte, and one of them writes it."""

    def __init__(self, facts: Facts) -> None:
        self._loops = facts.shared(_parallel_loops)
        self._iterations: list[int] = []
        self._touched: list[dict[tuple[object, int, bool], int]] = []
        """For each loop that is running, the first iteration that read, and that wrote, each byte."""

    def entered(self, place: Op | Block, values: Mapping[Value, Any]) -> None:
        if place in self._loops:
            self._iterations.append(0)
            self._touched.append({})
        elif isinstance(place, Block) and place.parent in self._loops:
            self._iterations[-1] += 1

    def left(self, place: Op | Block, values: Mapping[Value, Any]) -> None:
        if place in self._loops:
            del self._iterations[-1], self._touched[-1]

    def effect(self, kind: str, buffer: object, bytes: range) -> None:
        writes = kind == "write"
        for now, touched in zip(self._iterations, self._touched, strict=True) if writes or kind == "read" else ():
            for byte in bytes:
                touched.setdefault((buffer, byte, writes), now)
                if any(touched.get((buffer, byte, other), now) != now for other in (True, not writes)):
                    raise Trap("data race")


def _parallel_loops(facts: Facts) -> set[Op]:
    """The body of a linalg op may add to one element many times, and does not count."""
    return {op for op in facts.explorer.ops_where(lambda row: row.runs is Runs.PARALLEL) if op.dialect != "linalg"}


def _difference(before: Outcome, after: Outcome) -> str:
    if after.trap != before.trap:
        return f"before, it {_ending(before)}; after, it {_ending(after)}"
    parts = {
        "call {} of a declaration": "trace",
        "result {}": "results",
        "memref argument {}": "memory",
    }
    for label, field in parts.items():
        for number, pair in enumerate(zip_longest(getattr(before, field), getattr(after, field), fillvalue="missing")):
            if _differ(before, *pair):
                return _changed(label.format(number), before, *pair)
    for name, contents in before.globals.items():
        if _differ(before, contents, after.globals.get(name, contents)):
            return _changed(f"the global {name}", before, contents, after.globals[name])
    return f"it leaked {before.leaks} of its buffers, and now leaks {after.leaks}"


def _differ(before: Outcome, old: Any, new: Any) -> bool:
    blank = Outcome(None, (), (), (), 0, tolerance=before.tolerance)
    return not blank._replace(results=(new,)).agrees_with(blank._replace(results=(old,)))


def _changed(subject: str, before: Outcome, old: Any, new: Any) -> str:
    if isinstance(old, tuple) and isinstance(new, tuple) and len(old) == len(new) and not subject.startswith("call"):
        index = next(index for index, pair in enumerate(zip(old, new, strict=True)) if _differ(before, *pair))
        subject, old, new = f"element {index} of {subject}", old[index], new[index]
    return f"{subject} was {shown(old)}, and is now {shown(new)}"


def _ending(outcome: Outcome) -> str:
    if outcome.trap is None:
        return "returns"
    return "does not end" if outcome.trap == OUT_OF_FUEL else f"stops ({outcome.trap})"

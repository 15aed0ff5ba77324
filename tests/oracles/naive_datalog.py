"""A slow and plain Datalog evaluator that shares no code with dfx.

A program is a list of rules `(relation, head terms, body)`, and a `Kind` for each relation that is no plain set. Each
round runs every rule on every row, from left to right and with no index. Terms and conditions are tuples:

    term       7 | 0.5 | "x" | "_" | ("symbol", text) | ("nil",) | ("record", *terms) | ("$Branch", *terms)
               | (operator, *terms) | ("round",) | ("autoinc",)
    condition  ("atom", relation, terms) | ("not", body) | ("or", body, body) | ("test", operator, term, term)
               | ("let", pattern, term) | ("range", "x", term, term) | ("inline", relation, term, term)
               | ("fold", "x", operator, term, body, witnesses)

A record is a tuple, nil is None, and a value of an algebraic type is `(branch, fields)`.
"""

import ctypes
import math
import operator
from collections import defaultdict
from fractions import Fraction
from functools import reduce
from itertools import count
from typing import NamedTuple

import networkx

OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a / b if isinstance(b, float) else math.trunc(Fraction(a, b)),
    "%": lambda a, b: int(math.fmod(a, b)),
    "band": operator.and_,
    "bxor": operator.xor,
    "bshl": lambda a, b: a << b % 32,
    "bshru": lambda a, b: ctypes.c_uint32(a).value >> b % 32,
    "lor": lambda a, b: int(bool(a or b)),
}
FUNCTORS = {
    "first": lambda pair: pair[0] if pair else -1,
    "swap": lambda number, text: (len(text), str(number % 2)),
    "larger": lambda a, b: max(a, b, key=lambda number: (abs(number), number)),
}
FUNCTIONS = {
    "cat": operator.add,
    "substr": lambda text, start, length: text[start : start + length],
    "strlen": len,
    "to_string": str,
    "to_float": float,
    "to_number": lambda number: math.trunc(number) if -(2**31) <= number < 2**31 else -(2**31),
    "ord": lambda value: [value],  # programs only ask whether two ordinals are equal
    **{f"@{name}": function for name, function in FUNCTORS.items()},
}
TESTS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
INLINE = {"beside": lambda x: [word(x + 1), word(x - 1)], "half": lambda x: [x // 2] * (x % 2 == 0)}
"""The second columns that go with a first."""


class Kind(NamedTuple):
    join: object = None  # of the last column
    widen: object = None  # (old, new, how often the value has changed)
    is_equivalence: bool = False
    dominates: object = None  # (row, other), a strict order
    choice_domains: tuple = ()
    size_limit: float = math.inf


def word(number):
    if isinstance(number, float):
        return ctypes.c_float(number).value
    return ctypes.c_int32(number).value if isinstance(number, int) else number


def evaluate(rules, kinds, facts, preferred):
    """The rows of each relation. Where there is a choice, a row in `preferred(relation)` is taken if one can be."""
    rows = defaultdict(set, {name: set(given) for name, given in facts.items()})
    graph = networkx.DiGraph((read, name) for name, _, body in rules for read in (name, *reads(body)))
    strata = networkx.condensation(graph)
    for node in networkx.topological_sort(strata):
        stratum, changes = strata.nodes[node]["members"], defaultdict(int)
        for round in count():
            derived = defaultdict(set)
            for name, head, body in rules:
                if name in stratum and stratum.isdisjoint(reads(body)) == (round == 0):
                    derived[name] |= derive(head, body, rows, rows, round)
            before = dict(rows)
            for name, new in derived.items():
                rows[name] = merge(kinds.get(name, Kind()), rows[name], new, changes, name, preferred)
            is_full = any(len(rows[name]) >= kinds.get(name, Kind()).size_limit for name in stratum)
            if is_full or (round and all(rows[name] == before.get(name, set()) for name in stratum)):
                break
    return rows


def reads(body):
    for condition in body:
        match condition:
            case ("atom", name, _):
                yield name
            case ("not", inner) | ("fold", _, _, _, inner, _):
                yield from reads(inner)
            case ("or", left, right):
                yield from reads(left + right)


def merge(kind, old, new, changes, name, preferred):
    rows = old | new
    if kind.is_equivalence:
        classes = networkx.connected_components(networkx.Graph((row[:1], row[1:]) for row in rows))
        return {a + b for each in classes for a in each for b in each}
    if kind.dominates:
        return {row for row in rows if not any(kind.dominates(other, row) for other in rows)}
    if kind.choice_domains:
        rows = set(old)
        for row in sorted(new, key=lambda row: row not in preferred(name)):
            if not any(all(row[i] == other[i] for i in domain) for other in rows for domain in kind.choice_domains):
                rows.add(row)
    if kind.join:
        before = {row[:-1]: row[-1] for row in old}
        values = {
            key: reduce(kind.join, [row[-1] for row in rows if row[:-1] == key]) for key in {row[:-1] for row in rows}
        }
        for key in values:
            if key not in before or before[key] != values[key]:
                changes[name, key] += 1
                if kind.widen and key in before:
                    values[key] = kind.widen(before[key], values[key], changes[name, key])
        return {(*key, value) for key, value in values.items()}
    return rows


def derive(head, body, matched, complete, round):
    """The rows that a rule gives, where its plain atoms read `matched`, and all else reads `complete`."""
    bindings = [{("round",): round}]
    for condition in body:
        rows = matched if condition[0] == "atom" else complete
        bindings = [after for before in bindings for after in satisfy(condition, before, rows)]
    return {tuple(value(term, binding) for term in head) for binding in bindings}


def is_pattern(term):
    return isinstance(term, tuple) and (term[0] in ("record", "nil") or term[0].startswith("$"))


def value(term, binding):
    match term:
        case str() | ("round",):
            return binding[term]
        case ("symbol", text):
            return text
        case ("autoinc",):
            return object()
        case (name, *terms):
            values = tuple(value(each, binding) for each in terms)
            if is_pattern(term):
                return None if name == "nil" else values if name == "record" else (name[1:], values)
            return word((OPERATORS | FUNCTIONS)[name](*values))
    return term


def solutions(body, binding, rows):
    bindings = [binding]
    for condition in body:
        bindings = [after for before in bindings for after in satisfy(condition, before, rows)]
    return bindings


def satisfy(condition, binding, rows):
    match condition:
        case ("atom", name, terms):
            return [after for row in rows[name] if (after := unify(terms, row, binding)) is not None]
        case ("not", body):
            return [] if solutions(body, binding, rows) else [binding]
        case ("or", left, right):
            return [binding] if solutions(left, binding, rows) or solutions(right, binding, rows) else []
        case ("test", test, left, right):
            return [binding] if TESTS[test](value(left, binding), value(right, binding)) else []
        case ("let", pattern, term):
            results = [value(term, binding)]
        case ("inline", name, term, pattern):
            results = INLINE[name](value(term, binding))
        case ("range", pattern, start, stop):
            start, stop = value(start, binding), value(stop, binding)
            results = range(start, stop, 1 if start < stop else -1)
        case ("fold", name, fold, target, body, witnesses):
            local = names(target) & {each for part in body if part[0] == "atom" for each in bound_by(part[2])}
            found = solutions(body, {key: cell for key, cell in binding.items() if key not in local}, rows)
            if not counts_rows(body):
                found = [dict(items) for items in {frozenset(inner.items()) for inner in found}]
            values = [value(target, inner) for inner in found]
            if fold in ("min", "max"):
                best = [inner for inner in found if value(target, inner) == (min if fold == "min" else max)(values)]
                chosen = {(value(target, inner), *(inner[each] for each in witnesses)) for inner in best}
                return [binding | dict(zip((name, *witnesses), cells, strict=True)) for cells in chosen]
            return [binding | {name: word(result)} for result in aggregate(fold, values)]
    return [after for result in results if (after := unify([pattern], [result], binding)) is not None]


def counts_rows(body):
    """Rows that differ only under a `_` count apart in a lone atom with no repeated variable, and nowhere else."""
    atoms = [part for part in body if part[0] == "atom"]
    if len(atoms) != 1 or any(part[0] in ("fold", "range") for part in body):
        return False
    mentioned = [name for name in mentions(atoms[0][2]) if name != "_"]
    return len(set(mentioned)) == len(mentioned)


def aggregate(fold, values):
    if fold == "mean":
        return [sum(values) / len(values)] if values else []
    return [len(values) if fold == "count" else sum(values)]


def mentions(term):
    """The variables in a term, a condition or a body, with repeats."""
    if isinstance(term, str):
        return [term]
    parts = () if not isinstance(term, tuple | list) or term[:1] == ("symbol",) else term[isinstance(term, tuple) :]
    return [name for part in parts for name in mentions(part)]


def names(term):
    return set(mentions(term))


def bound_by(terms):
    return [
        name for term in terms for name in (bound_by(term[1:]) if is_pattern(term) else [term] * isinstance(term, str))
    ]


def unify(terms, row, binding):
    binding = dict(binding)
    for term, cell in zip(terms, row, strict=True):
        if isinstance(term, str) and term not in binding:
            if term != "_":
                binding[term] = cell
        elif is_pattern(term) and term[0] != "nil":
            if cell is None or (term[0] != "record" and cell[0] != term[0][1:]):
                return None
            if (binding := unify(term[1:], cell if term[0] == "record" else cell[1], binding)) is None:
                return None
        elif value(term, binding) != cell:
            return None
    return binding

"""A slow and plain Datalog evaluator that shares no code with dfx.

A program is a list of strata, each a list of rules `(relation, head terms, body)`. A body is evaluated from left to
right, with no index, until nothing changes. Terms and conditions are tuples:

    term       7 | "x" | "_" | (operator, term, term)
    condition  ("atom", relation, terms) | ("not", body) | ("or", body, body) | ("test", operator, term, term)
               | ("let", "x", term) | ("range", "x", term, term) | ("fold", "x", operator, term, body)
"""

import ctypes
import math
import operator
from collections import defaultdict
from fractions import Fraction

OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: math.trunc(Fraction(a, b)),
    "%": lambda a, b: int(math.fmod(a, b)),
    "band": operator.and_,
    "bxor": operator.xor,
    "bshl": lambda a, b: a << b % 32,
    "bshru": lambda a, b: ctypes.c_uint32(a).value >> b % 32,
    "lor": lambda a, b: int(bool(a or b)),
}
TESTS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def evaluate(strata, facts):
    rows = defaultdict(set, {name: set(given) for name, given in facts.items()})
    for rules in strata:
        while new := {
            (name, row)
            for name, head, body in rules
            for binding in solutions(body, {}, rows)
            if (row := tuple(value(term, binding) for term in head)) not in rows[name]
        }:
            for name, row in new:
                rows[name].add(row)
    return rows


def value(term, binding):
    if isinstance(term, tuple):
        return ctypes.c_int32(OPERATORS[term[0]](value(term[1], binding), value(term[2], binding))).value
    return binding[term] if isinstance(term, str) else term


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
        case ("let", name, term):
            results = [value(term, binding)]
        case ("range", name, start, stop):
            start, stop = value(start, binding), value(stop, binding)
            results = range(start, stop, 1 if start < stop else -1)
        case ("fold", name, fold, term, body):
            values = [value(term, inner) for inner in solutions(body, binding, rows)]
            results = {"count": [len(values)], "sum": [sum(values)], "min": sorted(values), "max": sorted(values)[::-1]}
            results = [ctypes.c_int32(result).value for result in results[fold][:1]]
    return [{**binding, name: result} for result in results if binding.get(name, result) == result]


def unify(terms, row, binding):
    binding = dict(binding)
    for term, cell in zip(terms, row, strict=True):
        if isinstance(term, str) and term not in binding:
            if term != "_":
                binding[term] = cell
        elif value(term, binding) != cell:
            return None
    return binding

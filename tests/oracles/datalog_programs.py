"""Random stratified programs that end, as data for `naive_datalog` and as Soufflé text."""

import random
from itertools import count
from typing import NamedTuple

from tests.oracles.naive_datalog import OPERATORS, TESTS

DOMAIN = range(-1, 4)


class Generated(NamedTuple):
    arities: dict
    facts: dict
    strata: list
    text: str  # the rules, and the declarations of all but the relations in `facts`


def generate(seed):
    rng = random.Random(seed)
    arities = {f"given{number}": arity for number, arity in enumerate([1, 2, 2, 3])}
    facts = {
        name: {tuple(rng.choices(DOMAIN, k=arity)) for _ in range(rng.randint(0, 3) + 3 * arity)}
        for name, arity in arities.items()
    }
    strata = []
    for level in range(rng.randint(1, 3)):
        own = {f"r{level}_{number}": rng.choice([0, 1, 2, 2, 2, 3]) for number in range(rng.randint(1, 3))}
        # The first rule of each relation is not recursive, so that there is something to start from.
        readable = [arities, arities | own, own | {"given1": 2}][: rng.randint(1, 3)]
        strata.append([_Rule(rng, arities).make(name, own[name], reads) for name in own for reads in readable])
        arities = arities | own
    lines = [declaration(name, arity) for name, arity in arities.items() if name not in facts]
    for name, head, body in (rule for rules in strata for rule in rules):
        lines.append(f"{_condition(('atom', name, head))} :- {_body(rng.sample(body, len(body)))}.")
    rng.shuffle(lines)
    return Generated(arities, facts, strata, "\n".join(lines))


def declaration(name, arity):
    return f".decl {name}({', '.join(f'c{number}: number' for number in range(arity))})"


class _Rule:
    def __init__(self, rng, complete):
        self.rng, self.complete = rng, complete
        self.names = (f"v{number}" for number in count())

    def make(self, name, arity, readable):
        rng, bound, body = self.rng, [], []
        for _ in range(rng.randint(1, 3)):
            body.append(self.atom(readable, bound))
        small = list(bound)
        for _ in range(rng.choice([0, 0, 1, 1, 2, 3])):
            body.append(self.check(bound) if rng.random() < 0.5 else self.binder(bound))
        # A computed value enters the head only modulo 4, so that every relation is finite.
        head = [
            rng.choice(small) if small and rng.random() < 0.75 else ("%", self.term(bound), 4) for _ in range(arity)
        ]
        return name, head, body

    def atom(self, readable, bound, binds=True, wildcards=True):
        rng, before, terms = self.rng, list(bound), []
        name = rng.choice(list(readable))
        for _ in range(readable[name]):
            kind = rng.choices(["new", "old", "wild", "term"], [5 * binds, 4 * bool(bound), wildcards, 0.7])[0]
            if kind == "new":
                bound.append(next(self.names))
                terms.append(bound[-1])
            else:
                terms.append(rng.choice(bound) if kind == "old" else "_" if kind == "wild" else self.term(before))
        return "atom", name, terms

    def term(self, bound, depth=2):
        rng = self.rng
        if not depth or rng.random() < 0.65:
            return rng.choice(bound) if bound and rng.random() < 0.7 else rng.choice([*DOMAIN, *DOMAIN, 2**31 - 1])
        operator = rng.choice(list(OPERATORS))
        right = rng.choice([-2, 2, 3]) if operator in "/%" else self.term(bound, depth - 1)
        return operator, self.term(bound, depth - 1), right

    def check(self, bound, depth=2):
        kind = self.rng.randrange(5 if depth else 3)
        if kind == 0:
            return "test", self.rng.choice(list(TESTS)), self.term(bound), self.term(bound)
        if kind < 3:
            atom = self.atom(self.complete, bound, binds=False)
            return atom if kind == 1 else ("not", [atom])
        parts = [self.check(bound, depth - 1), self.check(bound, depth - 1)]
        return ("not", parts) if kind == 3 else ("or", parts[:1], parts[1:])

    def binder(self, bound):
        rng, before, name = self.rng, list(bound), next(self.names)
        bound.append(name)
        kind = rng.choice(["let", "range", "count", "sum", "min", "max"])
        if kind == "let":
            return "let", name, self.term(before)
        if kind == "range":
            return "range", name, ("%", self.term(before), 3), rng.choice(DOMAIN)
        body = [self.atom(self.complete, before, wildcards=kind != "sum") for _ in range(rng.randint(1, 2))]
        if rng.random() < 0.4:
            body.append(self.check(before, depth=0) if kind in ("min", "max") else self.binder(before))
        return "fold", name, kind, self.term(before), body


def _term(term):
    return f"({_term(term[1])} {term[0]} {_term(term[2])})" if isinstance(term, tuple) else str(term)


def _body(body):
    return ", ".join(map(_condition, body))


def _condition(condition):
    match condition:
        case ("atom", name, terms):
            return f"{name}({', '.join(map(_term, terms))})"
        case ("not", body):
            return f"!({_body(body)})"
        case ("or", left, right):
            return f"({_body(left)}; {_body(right)})"
        case ("test", test, left, right):
            return f"{_term(left)} {test} {_term(right)}"
        case ("let", name, term):
            return f"{name} = {_term(term)}"
        case ("range", name, start, stop):
            return f"{name} = range({_term(start)}, {_term(stop)})"
        case ("fold", name, fold, term, body):
            return f"{name} = {fold} {'' if fold == 'count' else _term(term)} : {{ {_body(body)} }}"

"""Random stratified programs that end, as data for `naive_datalog` and as Soufflé text."""

import operator
import random
from itertools import count
from typing import NamedTuple

from dfx.datalog import Branch, Environment
from dfx.solver import Lattice
from tests.oracles.naive_datalog import FUNCTORS, INLINE, OPERATORS, TESTS, Kind, bound_by, names

DOMAIN = range(-1, 4)
CONSTRUCTORS = {
    "Pair": {"nil": [], "record": ["number", "symbol"]},
    "Shape": {"$Dot": [], "$Line": ["number"], "$Box": ["Pair", "float"]},
}
PRELUDE = """
#define RULE(head, ...) head :- __VA_ARGS__.
#define GIVEN(number) given ## number
.type Pair = [left: number, right: symbol]
.type Shape = Dot {} | Line {length: number} | Box {corner: Pair, side: float}
.lattice Shape<> { Top -> $Dot() }
.type Far <: number .lattice Far<> { Lub -> @larger(_, _) }
.functor first(Pair): number .functor swap(number, symbol): Pair .functor larger(number, number): number
.decl beside, half(x: number, y: number) inline
beside(x, x + 1). beside(x, y) :- y = x - 1. half(x, x / 2) :- x % 2 = 0.
""".lstrip()


class Rising(Lattice):
    best, worst, patience = -9, 3, 1

    def join(self, a, b):
        return max(a, b)


ENVIRONMENT = Environment(functors=FUNCTORS, lattices={"Rising": Rising})
LATTICES = {
    "number<min>": Kind(join=min),
    "number<bor>": Kind(join=operator.or_),
    "number<Far>": Kind(join=FUNCTORS["larger"]),
    "number<Rising>": Kind(join=max, widen=lambda old, new, changes: 3),
    "Shape<>": Kind(join=lambda a, b: a if a == b else ("Dot", ())),
}


class Generated(NamedTuple):
    types: dict  # of the columns of each relation
    facts: dict
    rules: dict  # by their line
    kinds: dict
    counters: list  # the relations whose last column is an `autoinc()`
    text: str  # without the declarations of the relations in `facts`
    prefix: str  # what a component has put before the name of every other relation


def generate(seed):
    rng = random.Random(seed)
    palette = ["number"] * 3 + rng.sample(["symbol", "float", "Pair", "Shape"], rng.choice([0, 1, 2, 4]))
    types = {f"given{number}": rng.choices(palette, k=arity) for number, arity in enumerate([1, 2, 2, 3])}
    facts = {
        name: {tuple(_cell(rng, type) for type in columns) for _ in range(rng.randint(0, 3) + 3 * len(columns))}
        for name, columns in types.items()
    }
    rules, kinds, counters, declarations = [], {}, [], []
    for level in range(rng.randint(1, 3)):
        own = {
            f"r{level}_{n}": rng.choices(palette, k=rng.choice([0, 1, 2, 2, 2, 3])) for n in range(rng.randint(1, 3))
        }
        for name, columns in own.items():
            kinds[name], text = _declare(rng, name, columns)
            declarations.append(text)
        # The first rule of each relation is not recursive, so that there is something to start from.
        readable = [types, types | own, own | {"given1": types["given1"]}][: rng.randint(1, 3)]
        rules += [(name, *_Rule(rng, types).make(own[name], reads)) for name in own for reads in readable]
        rules += [
            (name, *_chain(rng, name, own[name], types)) for name in own if len(own[name]) == 2 and rng.random() < 0.7
        ]
        types = types | own
    for name in [name for name in kinds if len(types[name]) > 1]:  # questions about one value
        terms, column = [f"v{number}" for number in range(len(types[name]))], rng.randrange(len(types[name]))
        asked = [*terms[:column], _Rule(rng, types).term(types[name][column], {}, 0), *terms[column + 1 :]]
        rules.append((f"of_{name}", asked, [("atom", name, asked)]))
        types[f"of_{name}"] = types[name]
        declarations.append(declaration(f"of_{name}", types[name]))
    if rng.random() < 0.2:
        name = rng.choice(list(types))
        terms = [f"v{number}" for number in range(len(types[name]))]
        rules.append(("numbered", [*terms[:1], ("autoinc",)], [("atom", name, terms)]))
        types["numbered"], counters = [*types[name][:1], "number"], ["numbered"]
        declarations.append(declaration("numbered", types["numbered"]))
    rng.shuffle(rules)
    lines = [_rule(rng, *rule) for rule in rules]
    start, prefix = PRELUDE + " ".join(declarations) + "\n", ""
    if rng.random() < 0.3:  # half of the rules are in a base, along with one that is overridden
        start = start.replace(PRELUDE, PRELUDE + ".comp Base<N> { .decl off() overridable off(). ")
        start = PRELUDE + start.removeprefix(PRELUDE).replace(": number", ": N")
        lines = [
            f"{line.removesuffix('.')}, !off()." if line.endswith(".") and ":-" in line else line for line in lines
        ]
        lines[len(lines) // 2] += " } .comp Derived<M> : Base<M> { .override off"
        lines[-1] += " } .init it = Derived<number>"
        prefix = "it."
    by_line = dict(enumerate(rules, start.count("\n") + 1))
    return Generated(types, facts, by_line, kinds, counters, start + "\n".join(lines), prefix)


def declaration(name, columns):
    return f".decl {name}({', '.join(f'c{number}: {type}' for number, type in enumerate(columns))})"


def _cell(rng, type):
    if type not in CONSTRUCTORS:
        return rng.choice({"number": DOMAIN, "symbol": ["", "a", "b", "ab"], "float": [-0.5, 0.0, 1.0, 1.5]}[type])
    branch, field_types = rng.choice(list(CONSTRUCTORS[type].items()))
    fields = tuple(_cell(rng, each) for each in field_types)
    return None if branch == "nil" else fields if branch == "record" else Branch(branch[1:], fields)


def _declare(rng, name, columns):
    """The kind of a relation and its declaration. This may change `columns` to suit."""
    feature = rng.choice(["plain"] * 6 + ["eqrel", "lattice", "lattice", "subsumption", "choice", "limitsize"])
    if not columns or feature == "plain":
        return Kind(), declaration(name, columns)
    if feature == "eqrel":
        columns[:] = columns[:1] * 2
        return Kind(is_equivalence=True), declaration(name, columns) + " eqrel"
    if feature == "lattice":
        type = rng.choice(list(LATTICES))
        columns[rng.randrange(len(columns)) :] = [type.partition("<")[0]]  # with few keys, more rows join
        return LATTICES[type], declaration(name, [*columns[:-1], type])
    if feature == "subsumption":
        columns[-1], shared = "number", rng.randrange(len(columns))
        keys = "".join(f"k{number}, " if number < shared else "_, " for number in range(len(columns) - 1))
        kind = Kind(dominates=lambda row, other: row[:shared] == other[:shared] and row[-1] > other[-1])
        return kind, f"{declaration(name, columns)} {name}({keys}a) <= {name}({keys}b) :- a < b."
    if feature == "choice":
        domains = [rng.sample(range(len(columns)), rng.randint(1, len(columns))) for _ in range(rng.randint(1, 2))]
        listed = ", ".join(f"({', '.join(f'c{number}' for number in domain)})" for domain in domains)
        return Kind(choice_domains=domains), f"{declaration(name, columns)} choice-domain {listed}"
    limit = rng.randint(1, 6)
    return Kind(size_limit=limit), f"{declaration(name, columns)} .limitsize {name}(n={limit})"


def _chain(rng, name, columns, complete):
    """The recursions that people write most, and that the engine treats specially."""
    links = [name] * (columns[0] == columns[1])
    side = rng.randrange(2)
    links += [other for other, types in complete.items() if types == [columns[side]] * 2]
    if not links:
        return ["x", "y"], [("atom", name, ["x", "y"])]
    first, second = (name, rng.choice(links))[:: 1 if side else -1]
    return ["x", "z"], [("atom", first, ["x", "y"]), ("atom", second, ["y", "z"])]


class _Rule:
    """Each method takes the types of the variables that are `bound`, and some add to them."""

    def __init__(self, rng, complete):
        self.rng, self.complete = rng, complete
        self.witnesses = {}  # only the head uses these, since in another aggregate they would be local to it
        self.names = (f"v{number}" for number in count())

    def make(self, columns, readable):
        rng, bound = self.rng, {}
        body = [self.atom(readable, bound) for _ in range(rng.choice([1, 1, 2, 2, 3]))]
        small = dict(bound)
        for _ in range(rng.choice([0, 0, 1, 1, 2, 3])):
            body.append(self.check(bound) if rng.random() < 0.4 else self.binder(bound))
        if rng.random() < 0.05:
            body.append(("test", "<", ("round",), 2))
        return [self.result(type, small, bound | self.witnesses) for type in columns], body

    def result(self, type, small, bound):
        """A computed value enters the head only after it is cut down, so that every relation is finite."""
        if (choices := _of(type, small)) and self.rng.random() < 0.75:
            return self.rng.choice(choices)
        if type in CONSTRUCTORS:
            return self.constructed(type, lambda field: self.result(field, small, bound))
        term = self.term(type, bound)
        if type == "float":
            return "/", ("to_float", ("%", ("to_number", ("*", term, 2.0)), 4)), 2.0
        return ("%", term, 4) if type == "number" else ("substr", term, 0, 2)

    def constructed(self, type, field):
        branch, field_types = self.rng.choice([*(branches := [*CONSTRUCTORS[type].items()]), branches[-1]])
        return branch, *map(field, field_types)

    def atom(self, readable, bound, binds=True):
        name, before = self.rng.choice(list(readable)), dict(bound)
        return "atom", name, [self.pattern(type, before, bound, binds) for type in readable[name]]

    def pattern(self, type, before, bound, binds):
        weights = [5 * binds, 4 * bool(_of(type, bound)), 1, 0.7, 4 * (type in CONSTRUCTORS)]
        kind = self.rng.choices(["new", "old", "wild", "term", "parts"], weights)[0]
        if kind == "new":
            return self.new(type, bound)
        if kind == "parts":
            return self.constructed(type, lambda field: self.pattern(field, before, bound, binds))
        return (
            self.rng.choice(_of(type, bound)) if kind == "old" else "_" if kind == "wild" else self.term(type, before)
        )

    def new(self, type, bound):
        bound[name := next(self.names)] = type
        return name

    def term(self, type, bound, depth=2):
        rng = self.rng

        def inner(type):
            return self.term(type, bound, depth - 1)

        if depth <= 0 or rng.random() < 0.65:
            if _of(type, bound) and rng.random() < 0.7:
                return rng.choice(_of(type, bound))
            if type in CONSTRUCTORS:
                return self.constructed(type, inner)
            return (
                ("symbol", _cell(rng, type))
                if type == "symbol"
                else rng.choice([_cell(rng, type)] * 10 + [2**31 - 1] * (type == "number"))
            )
        if type == "number" and rng.random() < 0.2:
            function, argument = rng.choice([("strlen", "symbol"), ("to_number", "float"), ("@first", "Pair")])
            return function, inner(argument)
        if type in ("number", "float"):
            name = rng.choice(list(OPERATORS) if type == "number" else "+-*/")
            divisor = rng.choice([-2, 2, 3]) * (1 if type == "number" else 1.0)
            term = name, inner(type), divisor if name in "/%" else inner(type)
            return ("+", term, 0.0) if type == "float" else term  # the evaluator has no negative zero
        if type == "symbol":
            return rng.choice([("cat", inner(type), inner(type)), ("to_string", inner("number"))])
        return ("@swap", inner("number"), inner("symbol")) if type == "Pair" else self.constructed(type, inner)

    def check(self, bound, depth=2, tests=tuple(TESTS)):
        rng, kind = self.rng, self.rng.randrange(6 if depth else 4)
        if kind == 0:
            type = rng.choice(["number", *bound.values()])
            if type in CONSTRUCTORS or (type == "symbol" and rng.random() < 0.3):
                sides = [rng.choice(_of(type, bound)), self.term(type, bound)]
                is_ordinal = type != "Pair" and rng.random() < 0.5
                return (
                    "test",
                    rng.choice([test for test in tests if test in "!="]),
                    *(("ord", side) if is_ordinal else side for side in sides),
                )
            return "test", rng.choice(tests), self.term(type, bound), self.term(type, bound)
        if kind < 3:
            atom = self.atom(self.complete, bound, binds=False)
            return atom if kind == 1 and depth else ("not", [atom])
        if kind == 3:
            return "not", [("inline", rng.choice(list(INLINE)), self.term("number", bound), self.term("number", bound))]
        parts = [self.check(bound, depth - 1), self.check(bound, depth - 1)]
        return ("not", parts) if kind == 4 else ("or", parts[:1], parts[1:])

    def binder(self, bound, is_nested=False):
        rng, before = self.rng, dict(bound)
        kind = rng.choice(
            ["let", "range", "count", "sum", "mean", "min", "max", *["inline", "unpack"] * (not is_nested)]
        )
        wholes = [name for name, type in bound.items() if type in CONSTRUCTORS]
        if kind == "unpack" and wholes:
            whole = rng.choice(wholes)
            return (
                "let",
                self.constructed(bound[whole], lambda type: self.pattern(type, before, bound, True)),
                whole,
            )
        if kind in ("let", "unpack"):
            type = rng.choice(["number", "number", "float", "symbol", "Shape"])
            return "let", self.new(type, bound), self.term(type, before)
        if kind == "inline":
            return "inline", rng.choice(list(INLINE)), self.term("number", before), self.new("number", bound)
        if kind == "range":
            return "range", self.new("number", bound), ("%", self.term("number", before), 3), rng.choice(DOMAIN)
        return self.fold(kind, bound, is_nested)

    def fold(self, kind, bound, is_nested):
        rng, inner, selects = self.rng, dict(bound), kind in ("min", "max")
        has_more = rng.random() < 0.4
        body = [self.atom(self.complete, inner) for _ in range(rng.randint(1, 2))]
        local = {name: type for name, type in inner.items() if name not in bound}
        if has_more:
            body.append(self.check(inner, 0, list(TESTS)[1:]) if selects else self.binder(inner, is_nested=True))
        unused = {name: type for name, type in bound.items() if name not in names(body)}
        if _of("float", local) and kind != "count" and rng.random() < 0.5:
            type, target = "float", rng.choice(_of("float", local))  # these add up exactly, in any order
        else:
            type, target = "number", self.term("number", local | unused)
            target = ("%", target, 100) if kind == "mean" else target
        witnesses = [name for name in local if selects and not is_nested and rng.random() < 0.5]
        # A variable of the target may have the name of one outside, and is still the aggregate's own.
        hidden = [name for name in unused if name not in names(target)]
        if (
            hidden
            and kind != "count"
            and (shadowing := sorted(names(target) & set(bound_by(body[0][2])) & local.keys() - {*witnesses}))
        ):
            target, body = _renamed([target, body], shadowing[0], rng.choice(hidden))
        self.witnesses |= {name: local[name] for name in witnesses}
        result = self.new("float" if kind == "mean" else "number" if kind == "count" else type, bound)
        return "fold", result, kind, 0 if kind == "count" else target, body, witnesses


def _of(type, bound):
    return [name for name in bound if bound[name] == type]


def _renamed(part, old, new):
    return (
        type(part)(_renamed(each, old, new) for each in part)
        if isinstance(part, tuple | list)
        else new
        if part == old
        else part
    )


def _term(term):
    if not isinstance(term, tuple):
        return str(term)
    name, *parts = term
    if name in OPERATORS:
        return f"({_term(parts[0])} {name} {_term(parts[1])})"
    if name in ("symbol", "nil", "round"):
        return f'"{parts[0]}"' if parts else "nil" if name == "nil" else "recursive_iteration_cnt()"
    arguments = ", ".join(map(_term, parts))
    return f"[{arguments}]" if name == "record" else f"{name}({arguments})"


def _rule(rng, name, head, body):
    head, body = _condition(("atom", name, head)), _body(rng.sample(body, len(body)))
    return f"RULE({head}, {body.replace('given1', 'GIVEN(1)')})" if rng.random() < 0.2 else f"{head} :- {body}."


def _body(body):
    return ", ".join(map(_condition, body))


def _condition(condition):
    match condition:
        case ("atom", name, terms) | ("inline", name, *terms):
            return f"{name}({', '.join(map(_term, terms))})"
        case ("not", body):
            return f"!({_body(body)})"
        case ("or", left, right):
            return f"({_body(left)}; {_body(right)})"
        case ("test", test, left, right):
            return f"{_term(left)} {test} {_term(right)}"
        case ("let", pattern, term):
            return f"{_term(pattern)} = {_term(term)}"
        case ("range", name, start, stop):
            return f"{name} = range({_term(start)}, {_term(stop)})"
        case ("fold", name, fold, term, body, _):
            return f"{name} = {fold} {'' if fold == 'count' else _term(term)} : {{ {_body(body)} }}"

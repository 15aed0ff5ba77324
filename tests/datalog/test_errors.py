"""Each fault is reported at the place marked `»`."""

import pytest

from dfx import datalog
from dfx._errors import InputError

PRELUDE = ".type A <: symbol .type B <: symbol .decl n, m(x: number) .decl s(x: symbol) .decl a(x: A) .decl b(x: B)\n"


def fault(text):
    with pytest.raises(InputError) as caught:
        datalog.parse(PRELUDE + text.replace("»", ""), "f.dl").run()["n"]
    if "»" in text:
        assert caught.value.location == ("f.dl", 2, text.index("»") + 1)
    return caught.value.message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n(x) :- »mm(x).", "unknown relation `mm`; did you mean m?"),
        (".output »zzz", "unknown relation `zzz`"),
        ("»undeclared(1).", "unknown relation"),
        ("»n(1, 2).", "`n(x)` takes 1 argument, not 2"),
        ('n(»"a").', 'column `x` of `n` takes a number, but "a" is a symbol'),
        ("n(»x) :- s(x).", "`x` is a symbol"),
        ("n(x) :- m(x), s(y), x »< y.", "wrong type"),
        ("n(»strlen(1)).", "`strlen` takes a symbol"),
        ("n(»range(1)).", "2 or 3 arguments"),
        ("n(»2147483648).", "too large for a signed 32-bit number"),
        ("n(»99999999999).", "does not fit in 32 bits"),
        ("a(»x) :- s(x).", "convert it with as(..., A)"),
        ("n(1) :- a(»x), b(x).", "used as A and B, which share no values"),
        (".decl c(x: »C)", "unknown type `C`"),
        (".decl »n(x: number)", "already declared"),
        (".type »U = A | number", "mixes number and symbol"),
        (".type »T = T", "defined by itself"),
        ("n(»x).", "ungrounded variable `x`"),
        ("n(1) :- !m(»x).", "ungrounded variable `x`"),
        ("n(y) :- y = »x + 1.", "ungrounded variable `x`"),
        ("n(»x) :- m(x); m(1).", "ungrounded variable `x`"),
        ("n(y) :- y = sum »x : m(_).", "ungrounded variable `x`"),
        ("n(»_) :- m(1).", "head"),
        ("n(x) :- m(x), !»m(x + 1). m(x) :- n(x).", "negation in a cycle: n -> !m -> n"),
        ("n(x) :- x = count : »n(_).", "aggregate in a cycle: n -> count n"),
        ("n(1) :- m(1) »m(2).", "expected `,` or the `.` that ends the rule, found `m`"),
        ("n(x) :- m(x), x »== 1.", "writes that as `=`"),
        ("n(x) :- m(x) »&& m(1).", "writes that as `,`"),
        ("n(x) :- m(x), »not m(1).", "writes `not` as `!`"),
        ("n(x) :- »range(x, 1, 2).", "`range` is a function, not a relation"),
        ("n(1). n(2). n(»2147483648).", "too large"),
        ("n(-1). n(-2). n(»-2147483649).", "does not fit"),
        ("n(1). n(2). n(»3u).", "wrong type"),
        ("n(1). n(2). »n(3, 4).", "takes 1 argument"),
        ("n(1)»", "found the end of the text"),
        (".decl c(»count: number)", "reserved word"),
        ('s(»"a).', "never closed"),
        ("»/* a", "never closed"),
        ("s(»'a').", "double quotes"),
        (r's(»"\d").', "unknown escape"),
        ("».ouput n", "did you mean output"),
        ('.input »n(delimeter=",")', "did you mean delimiter"),
        ('»#include "absent.dl"', "cannot find the included file"),
        ("m(0). n(1 »/ x) :- m(x).", "division of 1 by zero"),
        ('n(»to_number("x")).', '"x" is not a 32-bit number'),
        ('n(1) :- »match("(", "a").', "not a regular expression"),
        ('n(1) :- »match("a{x}", "a").', "not a regular expression"),
        ("n(" + "(" * 5000, "levels deep"),
        ("n(" + "1 + " * 5000 + "1).", "levels deep"),
        ("n(1) :- " + "!" * 5000, "levels deep"),
        ("n(1) :- " + "1 = count : { " * 5000, "levels deep"),
        ("n(1) :- " + "(m(1); m(2)), " * 40 + "true.", "alternatives"),
        ("n(1) :- " + "m(1), " * 400 + "true.", "split it"),
    ],
    ids=lambda text: text[:30],
)
def test_fault(text, message):
    assert message in fault(text)


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        ("».comp C {}", "components"),
        ("»c.n(1).", "components"),
        (".type R = »[x: number]", "records"),
        ("n(»nil).", "records"),
        (".type T = »Leaf {} | Node {x: number}", "ADTs"),
        ("».functor f(x: number): number", "user-defined functors"),
        ("n(»@f(1)).", "user-defined functors"),
        (".decl f(x: »float)", "floats"),
        ("n(»1.5).", "floats"),
        ("n(y) :- y = »mean x : m(x).", "`mean`"),
        ("n(x) :- _ = »max x : m(x).", "aggregate witnesses"),
        ("n(y) :- y = »count : { m(x); n(x) }.", "disjunctions inside an aggregate"),
        ("n(x) »<= n(y) :- x < y.", "subsumption"),
        (".decl c(x: number) »choice-domain x", "choice-domain"),
        (".decl c(x: number) inline »c(x) :- x > 0.", "`inline`"),
        ("»# a comment", "C preprocessor"),
        ("#define J(a, b) a »## b", "`##`"),
        ("#define »V(...) 1", "any number of arguments"),
        ('n(»ord("a")).', "`ord`"),
        ("n(»autoinc()).", "`autoinc`"),
        ("».limitsize n(n=1)", "`.limitsize`"),
        (".output »n(IO=sqlite)", "IO=sqlite"),
    ],
)
def test_what_we_lack_is_refused_by_name(text, feature):
    message = fault(text)
    assert feature in message
    assert "not supported" in message


def test_the_deepest_rules_allowed_do_run():
    sums = "(" * 55 + "1" + " + 1)" * 55
    folds = "".join(f"x{n} = max x{n + 1} : {{ " for n in range(16)) + "x16 = 7" + " }" * 16
    assert datalog.parse(f"{PRELUDE} n({sums}). n(x0) :- {folds}.").run()["n"] == [(7,), (56,)]

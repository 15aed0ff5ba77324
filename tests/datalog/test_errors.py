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
        ("n(»99999999999).", "--word-size 64"),
        ("n(1) :- x = »99999999999, x > 0.", "does not fit in 32 bits"),
        ("n(1) :- x = »3000000000, x > -1.", "too large"),
        ("n(»1.5).", "takes a number, but 1.5 is a float"),
        (".decl f(x: float) f(1.0). f(»1e39).", "does not fit in 32 bits"),
        ("n(1) :- 1.0 »% 2.0 = 0.", "`%` takes a number"),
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
        ("n(»x) :- _ = count : m(x).", "only `min` and `max` have witnesses"),
        ("n(»nil).", "takes a number, but this expression is a record"),
        (".type R = [x: number] .decl r(x: R) r(»[1, 2]).", "`R(x)` takes 1 argument, not 2"),
        ('.type R = [x: number] .decl r(x: R) r([1]). r([»"a"]).', "field `x` of `R` takes a number"),
        (".type R = [x: number] .decl r(x: R) r([»_]) :- m(1).", "head"),
        (".type R = [x: number] .decl r(x: R) n(1) :- r(x), r(y), x »< y.", "`<` takes a number"),
        (".type R = [x: A] .decl r(x: R) r([»x]) :- b(x).", "used as B and A"),
        (".type R = [x: number] .type »S <: R", "subtype of the record"),
        (".type R = [x: number, »x: symbol]", "already has"),
        ("n(1) :- [1, 2] != »[1].", "meets one of 2"),
        (".type T = X {} | Y {} .type U = »X {}", "the branch `X` is already declared"),
        (".type T = Leaf {} n(1) :- x = »$Leef().", "did you mean Leaf"),
        (".type T = X {} .type U = Y {} n(1) :- $X() »= $Y().", "a value of T"),
        (".init c = »C", "unknown component `C`"),
        (".comp C<T> {} .init c = »C", "takes 1 parameter"),
        (".comp C : »C {} .init c = C", "inherit itself"),
        (".comp C { .init c = »C } .init c = C", "contain or inherit itself"),
        (".comp C {} .comp »C {}", "already declared"),
        (".comp »C { n(1).", "never closed"),
        (".comp C { .decl r() } .comp D : C { .override »r } .init d = D", "declare it `overridable`"),
        (".comp C { .override »r } .init c = C", "inherits no relation `r`"),
        ("»c.n(1).", "unknown relation `c.n`"),
        ("n(»@f(1)).", "unknown functor `@f`"),
        (".functor f(number): number n(»@f(1)).", "has no function; --plugin"),
        ('.functor f(number): number n(»@f("a")).', "`@f` takes a number"),
        ("n(x) <= »m(y) :- x < y.", "the same relation"),
        ("n(x) <= n(y) :- x < »z.", "ungrounded variable `z`"),
        (".decl c(x: number) choice-domain »y", "no column `y`"),
        ("n(1). n(»autoinc()) :- n(_).", "recursive"),
        (".limitsize »n(m=1)", "(n=1000)"),
        (".decl c(x: number) inline c(x) :- x > 0. n(»x) :- c(x).", "ungrounded variable `x`"),
        (".decl c(x: number) inline c(x) :- x > 0. .output »c", "no rows of its own"),
        (".decl c(x: number) inline c(»x) :- x > 0; c(x + 1).", "ungrounded variable `x`"),
        (".decl c(x: number<»least>)", "unknown lattice `least`"),
        (".decl c(x: symbol<»bor>)", "`bor` must take two values of symbol"),
        ('.lattice »A<> { Bottom -> "" }', "needs a Lub"),
        (".lattice A<> { Top -> »1 }", "expected a symbol"),
        (".lattice A<> { Lub -> »1 }", "Lub is a call"),
        (".lattice A<> { Lub -> max(_, _) } .decl c(x: number<»A>)", "joins values of symbol"),
        (".decl »c(x: A, y: B) eqrel", "two columns of one type"),
        (".decl d = debug_delta(n) n(x) :- d(x, _).", "its own `debug_delta`"),
        ("»@[x n(1). .type R = [x: number]", "never closed"),
        (".comp C {" * 5000, "levels deep"),
        ("n(" + "[" * 5000, "levels deep"),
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
        ("n(y) :- y = »count : { m(x); n(x) }.", "disjunctions inside an aggregate"),
        (".decl c(x: number) inline c(x) :- x > 0; x < 0. n(y) :- y = »count : { m(x), c(x) }.", "`inline`"),
        (".decl »c(x: number, y: number<min>) choice-domain x", "both lattice columns and choice domains"),
        (".decl »c(x: number, y: number) eqrel c(x, y) <= c(y, x) :- x < y.", "both `eqrel` and subsumption"),
        ("n(x) :- x = sum »autoinc() : m(_).", "`autoinc`"),
        ("»# a comment", "C preprocessor"),
        (".output »n(IO=postgres)", "IO=postgres"),
    ],
)
def test_what_we_lack_is_refused_by_name(text, feature):
    message = fault(text)
    assert feature in message
    assert "not supported" in message


def test_the_deepest_rules_allowed_do_run():
    sums = "(" * 55 + "1" + " + 1)" * 55
    folds = "".join(f"x{n} = max x{n + 1} : {{ " for n in range(16)) + "x16 = 7" + " }" * 16
    groups = "(" * 115 + 'ord("a") = 0' + ")" * 115
    text = f"{PRELUDE} .comp C {{ n({sums}). n(x0) :- {folds}. n(0) :- {groups}. }} .init c = C"
    assert datalog.parse(text).run()["n"] == [(0,), (7,), (56,)]

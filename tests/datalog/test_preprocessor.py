"""Macros and conditional text."""

import pytest

from dfx import datalog
from dfx._errors import InputError


def numbers(text, **options):
    return [number for (number,) in datalog.parse(f"{text}\n.decl r(x: number)", "f.dl", **options).run()["r"]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#define N 3 // three\nr(x) :- x = range(0, 9), x < N.", [0, 1, 2]),
        ("#define N 1 + 2\nr(N * 2).", [5]),
        ("#define N (1 + 2)\nr(N * 2).", [6]),
        ("#define TWICE(x) ((x) * 2)\nr(TWICE(TWICE(max(1, 3)))).", [12]),
        ("#define BOTH(a, b) \\\n r(a). /* and\n */ \\\n r(b).\nBOTH(1,\n 2) r(3).", [1, 2, 3]),
        ("#define A B\n#define B 4\nr(A).\n#undef B\n#define B 5\nr(A).", [4, 5]),
        ("#define x x\n#define F(y) 1\n#define G() 7\nr(x + F) :- x = G(), F = 1.", [8]),
        ('#define N 1\n#define URL "a://N"\nr(strlen(URL)). r(strlen("N N")).', [3, 5]),
        ("#define R r\n#define CALL(f, x) f(x)\n#define NEXT(x) x + 1\nR(CALL(NEXT, 1)).", [2]),
        ("#ifdef A\nr(1).\n#else\nr(2).\n#endif\n#ifndef A\nr(3).\n#endif", [2, 3]),
        ("#if 0\nit's 1.5 \"\n#if ?\n#error no\n#else\nr(1).\n#endif\n#elif 1\nr(2).\n#elif 1\nr(3).\n#endif", [2]),
        ("#define V 2\n#if defined(V) && !defined W && (V * 2 - 1 == 3 || W)\nr(1).\n#endif", [1]),
        ("#if 3 - 1 - 1 > 1 || UNKNOWN\nr(1).\n#endif", []),
        ("#define Z 0\n.decl u(x: unsigned)\nu(Z). r(Z).", [0]),
        ("#define J(a, b) a ## b\n#define x1 9\nr(J(1, 2)). r(J(x, 1)). r(J(, 3)). J(r,)(4).", [3, 4, 9, 12]),
        ("#define J(a) v ## a\nr(v32bit) :- J(32bit) = 5.", [5]),
        ('#define S(x) #x\n#define N 1\nr(1) :- S( N  + "\\n" ) = "N + \\"\\\\n\\"".', [1]),
        ('#define S(x) #x\n#define NAME(f) S(f.csv.gz)\nr(1) :- NAME(edge) = "edge.csv.gz".', [1]),
        ("#define MOST(...) max(0, __VA_ARGS__)\nr(MOST(3, 7, 5)).", [7]),
        ("#define F(a, ...) max(a, a __VA_OPT__(,) __VA_ARGS__)\nr(F(1)). r(F(2, 3)).", [1, 3]),
        ("#define F(a, rest...) max(0, a, ## rest)\nr(F(1)). r(F(2, 3, 4)).", [1, 4]),
        ("#define ONE(v) ?v = 1\nr(?y) :- ONE(y).", [1]),
        ("#define SHOW(how) .how r\nr(1). SHOW(output) SHOW(printsize)", [1]),
        ("#define f(a) a * g\n#define g(a) f(a)\nr(f(2)(9)) :- g = 1.", [18]),
        ("// rows from data\\old\\\nr(1).\nr(2\\\n3).", [23]),
        ("r(__LINE__).\n#line 70\nr(__LINE__). r(__COUNTER__). r(strlen(__FILE__)).", [0, 1, 4, 70]),
        ("#\n#pragma anything\n#if 0\n#elifndef A\nr(1).\n#endif", [1]),
        ('#if !__has_include("absent.dl")\nr(1).\n#endif', [1]),
    ],
)
def test_expansion(text, expected):
    assert numbers(text) == expected


@pytest.mark.parametrize(
    "condition",
    [
        "-7 / 2 == -3 && -7 % 2 == -1",
        "(1 << 4 | 010 ^ 0x1 & ~0) == 25",
        "-1 > 0u && -1 < 0L",
        "0?0:1?2:0",
        "1 || 1 / 0",
        "'a' == 97 && '\\n' == 10 && '?' == 63",
    ],
)
def test_conditions_are_those_of_c(condition):
    assert numbers(f"#if {condition}\nr(1).\n#endif\n#if !({condition})\nr(2).\n#endif") == [1]


def test_a_warning_names_its_place():
    with pytest.warns(UserWarning, match="f.dl:2:1: be careful"):
        numbers("\n#warning be careful")


def test_where_includes_are_found(tmp_path):
    for number, path in enumerate(["a.dl", "first/a.dl", "first/b.dl", "second/b.dl", "second/c.dl"]):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(f"r({number}).")
    (tmp_path / "main.dl").write_text('#include "a.dl"\n#include <a.dl>\n#include B\n.include "c.dl"')
    environment = datalog.Environment(
        macros={"B": '"b.dl"'}, include_directories=[tmp_path / "first", tmp_path / "second"]
    )
    assert environment.load(tmp_path / "main.dl", infer=True).run()["r"] == [(0,), (1,), (2,), (4,)]


def test_the_word_size_is_a_macro():
    assert numbers("r(RAM_DOMAIN_SIZE).", word_size=64) == [64]


def test_an_include_guard(tmp_path):
    (tmp_path / "a.dl").write_text("#ifndef A\n#define A 7\n.decl r(x: number)\n#endif\n")
    (tmp_path / "b.dl").write_text('#include "a.dl"\n#include "a.dl"\n#if 0\n#include "absent.dl"\n#endif\nr(A).')
    assert datalog.load(tmp_path / "b.dl").run()["r"] == [(7,)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('#define N "a"\n\nr(N).', "3:3: error: wrong type"),
        ("#define F(a) a\nr(F(1, 2)).", "2:3: error: the macro `F` takes 1"),
        ("#define F(a) a\nF(1", "2:1: .*never closed"),
        ("#define F(a b) a", "1:9: .*parameters"),
        ("#define", "1:1: .*name of a macro"),
        ("\n#ifdef A", "2:1: .*no `#endif`"),
        ("#endif", "1:1: .*no `#if`"),
        ("#if 1 +\n#endif", "ends too early"),
        ("#if 4 / 0\n#endif", "1:1: .*divides by zero"),
        ("#if 1.5\n#endif", "1:1: .*unexpected `.`"),
        ("#define F(a) #b", "1:14: .*followed by a parameter"),
        ("#define F(a) a ##", "1:16: .*on each side"),
        ("#define F(a, b, ...) a\nF(1)", "2:1: .*at least 2"),
        ('# 40 "other.dl"\n\n r("a").', "other.dl:41:4: "),
        ('r(1). \\\n r("a").', "f.dl:2:4: "),
        ("#define D(a) a ## a\n#define E(a) D(a)\n" + "E(" * 40 + "x" + ")" * 40, "expand to more than"),
        ("#error set N first", "1:1: error: #error set N first"),
        ("#if " + "(" * 5000 + "\n#endif", "nests more than"),
        ("#define F(a) a\n" + "F(" * 500 + ")" * 500, "nest more than"),
        ("#define F(a) a a a a a a a a a a\n" + "F(" * 12 + "1" + ")" * 12, "expand to more than"),
    ],
    ids=lambda text: text[:20],
)
def test_faults(text, message, monkeypatch):
    monkeypatch.setattr("dfx.datalog._syntax.macros.MAX_EXPANDED_TOKENS", 10_000)
    with pytest.raises(InputError, match=message):
        numbers(text)

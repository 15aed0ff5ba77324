"""The flags of `dfx datalog` and `dfx query`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dfx.cli import main

MODEL = Path(__file__).parents[2] / "examples" / "kv_decode.mlir"
PLUGIN = """
from math import gcd
from dfx.solver import Lattice, PotentialValues

Few = PotentialValues(limit=5)

class Divisor(Lattice):
    best, worst = 0, 1
    def join(self, a, b):
        return gcd(a, b)

def double(n: int) -> int:
    return 2 * n
"""


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plugin.py").write_text(PLUGIN)
    Path("lib").mkdir()
    Path("lib/types.dl").write_text(".decl r(n: number<Divisor>, seen: Few<>) .output r")
    Path("rules.dl").write_text("#include <types.dl>\nr(@double(A), @singleton(ON)). r(B, @singleton(2)).")
    return lambda *arguments: (main([str(argument) for argument in arguments]), *capfd.readouterr())


OPTIONS = ["--plugin", "plugin.py", "-I", "lib", "-M", "A=6 ON", "-MB=8"]


def test_datalog(run):
    assert run("datalog", "rules.dl", *OPTIONS) == (0, "", "")
    assert Path("r.csv").read_text() == "4\t{1, 2}\n"


def test_query(run):
    assert run("query", MODEL, "rules.dl", *OPTIONS) == (0, "4\t{1, 2}\n", "")


def test_a_query_prints_every_type_as_json(run):
    rules = 'r(m, 1.0 / 0, [n, "x"]) :- m = mean n : { n = range(1, 3) }, n = 7.'
    assert list(json.loads(run("query", MODEL, "--json", "-e", rules)[1])["r"][0].values()) == [1.5, "inf", "[7, x]"]


@pytest.mark.parametrize("command", [["datalog"], ["query"], ["query", "absent.mlir"]])
def test_check_reads_and_writes_nothing(run, command):
    Path("c.dl").write_text(
        ".functor f(number): number .decl a, r(x: number) .input a .output r\nr(@f(x) / 0) :- a(x)."
    )
    assert run(*command, "c.dl", "--check") == (0, "", "")
    assert not Path("r.csv").exists()
    Path("c.dl").write_text(".decl r(x: number) .output r\nr(x) :- !r(x).")
    status, _, error = run(*command, "c.dl", "--check")
    assert (status, error[:25]) == (1, "c.dl:2:3: error: unground")


def test_a_macro_may_hold_a_symbol_with_spaces(run):
    Path("m.dl").write_text(".decl r(x: symbol, n: number) r(NAME, N). .output r")
    assert run("datalog", "m.dl", "-M", 'NAME="two words" N=2')[0] == 0
    assert Path("r.csv").read_text() == "two words\t2\n"


def test_a_bad_macro_is_an_error(run):
    status, _, error = run("datalog", "rules.dl", "-M", "1=2")
    assert (status, error) == (1, "<macro 1>: error: expected the name of a macro\n")


def test_choices_counters_and_ordinals_are_the_same_in_every_run(run):
    Path("d.dl").write_text("""
        .type P = [a: symbol] .decl w(s: symbol, p: P) .decl c(k: number, s: symbol) choice-domain k
        .decl r(s: symbol, n: number, o: number, q: number) .output r, c
        w(s, [s]) :- s = cat("w", to_string(range(0, 30))). c(strlen(s), s) :- w(s, _).
        r(s, autoinc(), ord(s), ord(p)) :- w(s, p).""")
    command = [sys.executable, "-m", "dfx", "datalog", "d.dl", "-D", "-"]
    outputs = {subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}, timeout=60) for seed in "12"}
    assert len(outputs) == 1


PATHS = ".decl edge, path(a: number, b: number) .output path\nedge(x, x + 1) :- x = range(0, 3).\n"
PATHS += "path(x, y) :- edge(x, y).\npath(x, z) :- edge(y, z), path(x, y)."


def test_a_profile_has_the_rounds_rows_and_order_of_each_rule(run):
    Path("p.dl").write_text(PATHS)
    status, _, profile = run("datalog", "--profile", "p.dl")
    header, *lines = (line.split(maxsplit=4) for line in profile.splitlines())
    assert (status, header) == (0, ["seconds", "rounds", "rows", "rule", "order"])
    assert sorted(line[1:] for line in lines) == [
        ["1", "3", "p.dl:2:1", "edge :- true"],
        ["1", "3", "p.dl:3:1", "path :- edge(x, y)"],
        ["3", "3", "p.dl:4:1", "path :- new path(x, y), edge(y, z)"],
    ]
    assert run("datalog", "--profile=log", "p.dl") == (0, "", "")
    assert "new path(x, y)" in Path("log").read_text()
    assert "r :- op(o, _)" in run("query", MODEL, "-e", "r(o) :- op(o, _).", "--profile", "-j2")[2]


@pytest.mark.parametrize(
    "flags",
    ["-j4", "-j auto", "--jobs=0", "-c", "-v -w", "-m * --magic-transform-exclude=edge", "-z X --wno=all -Wall"],
)
def test_souffles_tuning_flags_change_no_row(run, flags):
    Path("p.dl").write_text(PATHS)
    assert run("datalog", *flags.split(), "p.dl") == (0, "", "")
    assert len(Path("path.csv").read_text().splitlines()) == 6


@pytest.mark.parametrize(
    "flags", ["-o program", "--generate=p.cpp", "--show=initial-ram", "-t explain", "--live-profile"]
)
def test_souffles_other_flags_are_refused_by_name(run, flags):
    status, _, error = run("datalog", "rules.dl", *flags.split())
    assert status == 2
    assert f"Souffle's {flags.replace('=', ' ').split()[0]} is not supported; " in error


def test_pragmas_and_warnings_from_the_command_line(run):
    Path("a.facts").write_text('"x"\n')
    Path("p.dl").write_text(
        '.type A <: symbol .type B <: symbol .decl a(x: A) .input a(delimiter=",")'
        " .decl b(x: B) .output b b(x) :- a(x)."
    )
    assert run("datalog", "p.dl")[0] == 1
    assert run("datalog", "p.dl", "--legacy", "-w", "-P", "output-dir:out") == (0, "", "")
    assert Path("out/b.csv").read_text() == '"x"\n'


def test_the_command_loads_neither_mlir_nor_numpy(run):
    Path("p.dl").write_text(PATHS)
    command = [sys.executable, "-X", "importtime", "-m", "dfx", "datalog", "p.dl", "--max-memory=1.5GB", "--profile"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stderr
    assert " dfx.datalog\n" in imported
    assert not re.search(r"\| +(iree|numpy)\b", imported)


def test_a_terminal_shows_progress_until_the_run_ends(run):
    Path("n.dl").write_text(".decl n(x: number) .printsize n n(0). n(x + 1) :- n(x), x < 100000.")
    script = "from dfx.cli import _datalog, main; _datalog._SECONDS_PER_UPDATE = 0; main(['datalog', 'n.dl'])"
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm"}
    output = subprocess.check_output([sys.executable, "-c", script], stderr=theirs, env=environment, timeout=60)
    shown = os.read(ours, 1 << 16).decode()
    for end in (ours, theirs):
        os.close(end)
    assert output == b"n\t100001\n"
    assert re.search(r"dfx: \d+ s, n, round [\d,]+, [\d,]+ rows", shown)
    assert shown.endswith("\r\x1b[K\r")


C_FUNCTORS = r"""
#include <stdint.h>
#include <stdio.h>
int32_t twice(int32_t n) { return 2 * n; }
float scale(float x, uint32_t n) { return x * n; }
const char *label(const char *text, int32_t n) { static char out[64]; snprintf(out, 64, "%s#%d", text, n); return out; }
const char *nothing(void) { return 0; }
int32_t keeps(void *symbols, void *records, int32_t n) { return n; }
"""
DECLARED = """.functor twice(number): number .functor scale(float, unsigned): float .functor nothing(): symbol
.functor label(symbol, number): symbol .functor keeps(number): number stateful .decl r(s: symbol, x: float) .output r
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler to build the functors")
def test_functors_in_c(run):
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "lib/libmine.so"], input=C_FUNCTORS.encode(), check=True
    )
    Path("c.dl").write_text(DECLARED + 'r(@label("é", @twice(-4)), @scale(0.5, 4294967040)).', encoding="utf-8")
    assert run("datalog", "c.dl", "-L", "absent", "-Llib", "-lmine") == (0, "", "")
    assert Path("r.csv").read_text(encoding="utf-8") == "é#-8\t2.14748352e+09\n"
    assert "`@twice` has no function" in run("datalog", "c.dl")[2]
    assert "cannot load the library: libmine.so" in run("datalog", "c.dl", "-lmine")[2]
    shutil.copy("lib/libmine.so", "libfunctors.so")
    assert run("datalog", "c.dl") == (0, "", "")
    for rule, problem in [('r("", to_float(@keeps(1))).', "is `stateful`"), ("r(@nothing(), 0).", "expected a symbol")]:
        Path("c.dl").write_text(DECLARED + rule)
        assert problem in run("datalog", "c.dl")[2]

"""Plugins, macros, include folders and `--check`, through `dfx datalog` and `dfx query`."""

import json
import os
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

"""`dfx query`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from dfx.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
MODEL = EXAMPLES / "kv_decode.mlir"
NAMES = "external\nstaging\ntransient\n"


@pytest.fixture
def run(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main([str(argument) for argument in arguments]), *capfd.readouterr())


@pytest.mark.parametrize(
    "rules",
    [
        "used(name) :- lifetime(_, name).",
        ".decl used(name: symbol) .output used  used(name) :- lifetime(_, name). other(1).",
        ".decl r(v: symbol, n: symbol)  r(v, n) :- lifetime(v, n). used(n) :- r(v, n), usage(v, _).",
        ".decl r(v: Value, o: Op)  r(v, o) :- defined_by(v, o). used(n) :- r(v, _), lifetime(v, n).",
        ".type Value <: symbol .decl r(v: Value)  r(v) :- usage(v, _). used(n) :- r(v), lifetime(v, n).",
        ".type Value = symbol .decl r(v: Value)  r(v) :- usage(v, _). used(n) :- r(v), lifetime(v, n).",
        ".type Value <: number .decl r(v: Value)  r(1). used(n) :- r(1), lifetime(_, n).",
        ".decl lifetime(value: symbol, name: symbol)  used(n) :- lifetime(_, n).",
        ".decl result(name: symbol) .output result  result(n) :- lifetime(_, n).",
        ".decl usage(v: symbol, n: symbol)  usage(v, n) :- lifetime(v, n). used(n) :- usage(_, n).",
        "result(n) :- lifetime(_, n).",
        "buffer(n) :- lifetime(_, n). used(n) :- buffer(n).",
    ],
)
def test_ways_to_write_one_question(run, rules):
    assert run("query", MODEL, "-e", rules) == (0, NAMES, "")
    Path("rules.dl").write_text(rules)
    assert run("query", MODEL, "rules.dl") == (0, NAMES, "")


def test_usage_is_what_analyze_prints(run):
    rows = json.loads(run("analyze", "usage", MODEL, "--json")[1])
    printed = json.loads(run("query", MODEL, "--json", "-e", ".output usage, lifetime")[1])

    def plain(relation, column):
        return sorted((row["value"].partition(":")[0], row[column]) for row in printed[relation])

    assert plain("usage", "bit") == sorted((f"@main {row['value']}", bit) for row in rows for bit in row["usage"])
    assert plain("lifetime", "name") == sorted((f"@main {row['value']}", row["lifetime"]) for row in rows)


def test_several_relations_and_odd_cells(run):
    assert run("query", MODEL, "-e", 'a("x\\ty") :- loop(_).', "-e", "b() :- loop(_).")[1] == "a\tx\\ty\nb\t()\n"
    assert run("query", MODEL, "-e", ".printsize loop")[1] == "loop\t1\n"


def test_fail_on(run):
    rules = ["-e", 'used(n) :- lifetime(_, n). none(v) :- lifetime(v, "constant"). .output used']
    assert run("query", MODEL, *rules, "--fail-on", "none") == (0, NAMES, "")
    assert run("query", MODEL, *rules, "--fail-on", "used") == (1, NAMES, f"{MODEL}: error: used has 3 rows\n")
    assert run("query", MODEL, "--fail-on", "loop")[:2] == (1, "@main scf.while:416\n")


def test_a_failed_check_shows_rows_that_are_no_output(run):
    rules = "used(n) :- lifetime(_, n). one(1). .output one"
    shown = f"{MODEL}: error: used has 3 rows\n  external\n  staging\n  transient\n"
    assert run("query", MODEL, "-e", rules, "--fail-on", "used") == (1, "1\n", shown)


@pytest.mark.parametrize(
    ("body", "warning"),
    [
        ('lifetime(v, "External")', '1:21: the `name` of `lifetime` is never "External"; did you mean external?'),
        ('usage(v, _), !usage(v, "TransferRead")', "did you mean transfer_read"),
        ('v = count : flow(_, _, "copy", _)', "it is one of tie, view"),
        ("lifetime(v, external)", 'the symbol is written "external"'),
        ('lifetime("%0", v)', '"%0" names no Value'),
    ],
)
def test_a_condition_that_cannot_be_meant_gets_a_warning(run, body, warning):
    status, _, errors = run("query", MODEL, "-e", f"r(v) :- {body}.")
    assert status == 0
    assert warning in errors


def test_sound_conditions_get_no_warning(run):
    rules = 'r(external) :- lifetime("@main %0", external). usage("a", "b", 1). s(n) :- usage("a", "b", n).'
    assert run("query", MODEL, "-e", rules) == (0, "r\texternal\ns\t1\n", "")


def test_own_input_files_win(run):
    Path("lifetime.facts").write_text("a\tb\n")
    assert (
        run("query", MODEL, "-e", ".decl lifetime(v: symbol, n: symbol) .input lifetime .output lifetime")[1]
        == "a\tb\n"
    )


def test_an_export_reads_back(run):
    rules = "big(v, n) :- lifetime(v, _), static_size(v, n), n > 1000."
    status, rows, _ = run("query", MODEL, "-e", rules, "--export", "out")
    assert (status, Path("out/big.facts").read_text()) == (0, rows)
    assert {path.stem for path in Path("out").iterdir()} == {"big", "lifetime", "static_size", "relations"}
    assert run("query", MODEL, "--export", "all") == (0, "", "")
    Path("again.dl").write_text(f'.include "all/relations.dl"\n.decl big(v: Value, n: number) .output big, op\n{rules}')
    assert run("datalog", "again.dl", "-F", "all", "--word-size", "64")[0] == 0
    assert Path("big.csv").read_text() == rows != ""


def test_a_proof_goes_on_into_the_analysis(run):
    proof = run("query", MODEL, "-e", "r(v, b) :- usage(v, b).", "--explain", 'r("@main %35", "staging_read")')[1]
    for line in run("why", MODEL, "@main %35", "--bit", "staging_read")[1].splitlines():
        assert f"    {line}\n" in proof
    assert "stream.async.load" in proof


def test_list(run):
    status, text, _ = run("query", "--list")
    assert status == 0
    assert all(part in text for part in ("usage(value: Value, bit: symbol)", "must bind a or b", "use-after-free"))
    assert run("query", MODEL, "--list")[1] == text
    assert all(entry["summary"] for entry in json.loads(run("query", "--list", "--json")[1]))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "name a FILE"),
        ([MODEL], 2, "RULES.dl or -e"),
        (["-", "-"], 2, "both be standard input"),
        ([MODEL, "use-after-fre"], 1, "did you mean use-after-free"),
        ([MODEL, "r(v) :- loop(v)."], 1, "go after -e"),
        (["missing.mlir", "-e", "r(v) :- lifetme(v, _)."], 1, "<rules>:1:9: error: unknown relation `lifetme`"),
        ([MODEL, "-e", "r(a, b) :- alias(a, b, _)."], 1, "must bind its `a` or `b`"),
        ([MODEL, "-e", "calls(a, c) :- calls(a, b), calls(b, c)."], 1, "is built in"),
        ([MODEL, "-e", "// nothing"], 1, "nothing to print"),
        ([MODEL, "-e", "r(1).", "--fail-on", "s"], 1, "unknown relation `s`"),
        ([MODEL, "-e", "r(1).", "--explain", "r(2)"], 1, "does not hold"),
        ([MODEL, "-e", "r(0). r(n + 1) :- r(n).", "--max-tuples", "50"], 1, "limit of 50 tuples"),
        ([EXAMPLES / "layer_skip.mlir", "-e", "r(n) :- lifetime(_, n)."], 1, "dfx lower"),
        ([EXAMPLES / "layer_skip.mlir", "copies-in-loops"], 1, "dfx lower"),
    ],
)
def test_mistakes(run, arguments, status, message):
    found, output, errors = run("query", *arguments)
    assert (found, output) == (status, "")
    assert message in errors


def test_a_model_answers_other_questions(run):
    assert run("query", EXAMPLES / "layer_skip.mlir", "-e", "r(n) :- function(_, n).") == (0, "main\n", "")


def test_an_analysis_is_imported_only_if_a_rule_needs_it():
    script = "import sys, dfx.cli; dfx.cli.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "query", MODEL, "-e", "r(n) :- lifetime(_, n)."]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "analyses.usage" in loaded
    assert loaded.isdisjoint({"analyses.alias", "analyses.effects", "analyses.escape", "analyses.ranges", "networkx"})


def test_a_plugin_hides_nothing_from_our_rule_file_when_text_adds_to_it(run):
    Path("p.py").write_text(
        "from dfx.query import relation\ncopy = relation(n='number')(lambda facts: [])._replace(name='copy')"
    )
    arguments = "query", MODEL, "copies-in-loops", "-e", "n(1)."
    assert run(*arguments, "--plugin", "p.py") == run(*arguments)


def test_a_python_type_is_no_column_type(run):
    Path("p.py").write_text("from dfx.query import relation\nr = relation(n=int)(lambda facts: [])")
    assert "the types are Value, Op, Block, symbol, number" in run("query", "--list", "--plugin", "p.py")[2]

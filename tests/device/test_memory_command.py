"""`dfx memory`: its gates, `--against`, the saved format and bad input."""

import json
from pathlib import Path

import pytest

import dfx
from analyses.usage import summarize
from dfx.cli import main
from dfx.pipeline import lower
from tests.device.models import CACHE, MIB, UPDATE
from tests.oracles.trials import VMVX, by_iree

FORMAT_1 = Path(__file__).with_name("format-1.json")
"""What the first dfx that wrote this format gave for the cache model. Never change it."""


def memory(capsys, *arguments):
    status = main(["memory", *map(str, arguments)])
    return status, *capsys.readouterr()


@pytest.mark.parametrize(
    ("gate", "status"),
    [("copied=9MiB", 0), (f"copied={9 * MIB - 1}", 1), ("copied=9MB", 1), ("peak=2.1MiB", 0), ("peak=1.5 mib", 1)],
)
def test_a_gate(gate, status, scheduled, capsys):
    found, out, err = memory(capsys, scheduled, f"--max-{gate}")
    assert (found, f"and --max-{gate.partition('=')[0]} is" in err) == (status, bool(status))
    assert "cannot be told from scheduled IR" in out


def test_a_gate_fails_on_an_unknown_figure(dynamic, capsys):
    status, out, err = memory(capsys, dynamic, "--max-peak=1GiB", "--json")
    assert (status, json.loads(out)[0]["peak_bytes"]) == (1, None)
    assert "give its dimensions with --shape" in err
    assert "import_symbolic_shape_expressions=True" in err
    assert memory(capsys, dynamic, "--max-peak=1KiB", "--shape=0=4x64")[0] == 0
    assert memory(capsys, dynamic, "--max-peak=1KiB", "--shape=0=5x64")[0] == 1


def test_it_warns_and_ends_with_what_dfx_would_do(tmp_path, capsys):
    (path := tmp_path / "update.mlir").write_text(UPDATE)
    status, out, _ = memory(capsys, path)
    assert (status, out.count("asynchronous driver")) == (0, 1)
    assert "net.py:7: warning: this is computed in place, and the buffer is argument 0, which is not donated" in out
    assert out.splitlines()[-2] == (
        "With `dfx compile`, @main: peak 2.0 KiB, copied 2.0 KiB, total 4.3 KiB, and no warning."
    )


@pytest.mark.parametrize("compiler", ["iree", "dfx"])
def test_a_donated_argument_may_be_overwritten_by_either_compiler(compiler, tmp_path, capsys):
    (path := tmp_path / "update.mlir").write_text(UPDATE)
    (report,) = json.loads(memory(capsys, path, "--donate=0", f"--compiler={compiler}", "--json")[1])
    assert (report["overwritten_arguments"], report["warnings"], report["copied_bytes"]) == ([0], [], 4)


def test_a_plugins_rows_are_used(tmp_path, capsys):
    (path := tmp_path / "update.mlir").write_text(UPDATE)
    (plugin := tmp_path / "rows.py").write_text(
        "from dfx.dialects import Dialect, Row\n"
        'TABLE = Dialect("stream", {"stream.cmd.dispatch": Row(effects=lambda op: 1 / 0)})\n'
    )
    status, _, err = memory(capsys, path, "--plugin", plugin)
    assert (status, "stream.cmd.dispatch" in err, "division by zero" in err) == (1, True, True)


def test_usage_and_memory_give_a_copy_the_same_cause(tmp_path, capsys):
    lower(CACHE, lowered := tmp_path / "lowered.mlir")
    (report,) = json.loads(memory(capsys, lowered, "--json")[1])
    causes = {copy.cause for copy in summarize(dfx.solve(dfx.load(lowered))).copies}
    assert causes == {copy["cause"] for copy in report["copies"]}
    assert "a value that the loop carries is copied on each trip" in causes


def test_format_1_still_reads(dynamic, capsys):
    (now,) = json.loads(memory(capsys, dynamic, "--shape=0=1x64", "--json", "--against", FORMAT_1)[1])
    assert (now["against"]["peak_bytes"], now["against"]["copied_bytes"]) == (2 * MIB, 9 * MIB)
    assert sum(row["before"] for row in now["against"]["peak_by_line"]) == 2 * MIB
    assert [(row["source"], row["before"], row["after"]) for row in now["against"]["copied_by_line"]] == [
        ("cache.mlir:14", 8 * MIB, 0),
        ("cache.mlir:4", MIB, 0),
    ]


def test_every_key_of_format_1_is_still_written(cache_report):
    def keys(value):
        if isinstance(value, dict):
            return {(key, *rest) for key, each in value.items() for rest in {(), *keys(each)}}
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    assert keys(json.loads(FORMAT_1.read_text())) <= keys(cache_report.to_json())


def test_against_another_program(scheduled, dynamic, capsys):
    out = memory(capsys, scheduled, "--against", dynamic)[1]
    assert "Change of peak, from unknown to 2.0 MiB (unknown)" in out
    assert "Change of copied, from 0 B to 9.0 MiB (+9.0 MiB)" in out
    assert f"{CACHE.name}:" in out.partition("Change of copied")[2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "this is no JSON"),
        (lambda text: f"// saved\n{text}", "this is no JSON"),
        (lambda text: "[]", "no list of functions"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "only a later dfx reads"),
        (lambda text: text.replace('"peak_bytes"', '"peak"'), 'has no "peak_bytes"'),
        (lambda text: text.replace('"times": 8', '"times": "8"'), '"times" has the wrong type'),
        (lambda text: text.replace('"times": 8', '"times": -8'), '"times" is out of range'),
    ],
)
def test_a_bad_saved_file(change, message, scheduled, tmp_path, capsys):
    (path := tmp_path / "saved.json").write_text(change(FORMAT_1.read_text()))
    status, out, err = memory(capsys, scheduled, "--against", path)
    assert (status, out) == (1, "")
    assert message in err


@pytest.mark.parametrize(
    ("flag", "status", "message"),
    [
        ("--max-peak=much", 2, "is not a number of bytes"),
        ("--shape=x", 2, "is not an argument's index"),
        ("--shape=0=4x32", 1, "has the shape ?x64, and cannot be 4x32"),
        ("--shape=3=4", 1, "argument 3 is no tensor"),
        ("--against=absent.json", 1, "cannot read the file"),
        ("--compiler=dfx", 1, "give the model"),
        ("--compile-to=hal", 2, "cannot be honoured"),
    ],
)
def test_a_bad_flag(flag, status, message, dynamic, capsys):
    found, out, err = memory(capsys, dynamic, flag)
    assert (found, out) == (status, "")
    assert message in err


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (lambda: b"", "no functions"),
        (lambda: b"func.func @main(", "error: "),
        (lambda: b"func.func private @f() { return }", "no public function"),
        (lambda: by_iree(UPDATE, [*VMVX, "--compile-to=hal"]), "past"),
    ],
)
def test_no_gate_passes_on_what_cannot_be_read(contents, message, tmp_path, capsys):
    (path := tmp_path / "input.mlir").write_bytes(contents())
    status, out, err = memory(capsys, path, "--max-peak=1GiB")
    assert (status, out) == (1, "")
    assert message in err

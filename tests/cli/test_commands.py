import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import dfx
from benchmarks import shapes
from dfx.cli import main

CASE = Path(__file__).parents[1] / "cases" / "refine-usage" / "favor-transients.mlir"
DFX = [sys.executable, "-m", "dfx"]


@pytest.fixture
def run(capfd):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return (status, *capfd.readouterr())

    return run


@pytest.mark.parametrize(
    ("flags", "lifetime"),
    [
        ([], "*"),
        (["--refine-usage"], "external"),
        (["--iree-stream-refine-usage"], "external"),
        (["-iree-stream-refine-usage", "-mlir-timing"], "external"),
        (["--pass-pipeline=builtin.module(iree-stream-refine-usage)"], "external"),
        (["--pass-pipeline", "builtin.module(util.func(refine-usage{favor-transients=true}))"], "transient"),
        (["--refine-usage=favor-transients", "--refine-usage"], "transient"),
        (["--refine-usage", "--refine-usage=favor-transients"], "external"),
    ],
)
def test_spellings_and_order_of_rewrites(run, flags, lifetime):
    status, out, _ = run("opt", CASE, *flags)
    assert status == 0
    assert f"splat %arg1 : i32 -> !stream.resource<{lifetime}>" in out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--refine-usge"], "did you mean --refine-usage"),
        (["--refine-usage=fast"], "has no option fast; it has favor-transients"),
        (["--refine-usage=favor-transients=perhaps"], "true or false"),
        (["--pass-pipeline=builtin.module(canonicalize)"], "there is no rewrite canonicalize"),
        (["--pass-pipeline=refine-usage"], "has the form builtin.module"),
        (["--pass-pipeline=builtin.module(a(refine-usage)"], "lacks a ')'"),
        (["--budget=-1"], "not a whole number"),
        (["--split-input-file", "--emit-bytecode"], "cannot hold the chunks"),
    ],
)
def test_bad_usage(run, flags, message):
    status, out, err = run("opt", *flags, CASE)
    assert (status, out) == (2, "")
    assert message in err


def test_bytecode_generic_form_and_locations(run, tmp_path):
    expected = run("opt", "--refine-usage", CASE)[1]
    for flag in ("--emit-bytecode", "--mlir-print-op-generic", "--mlir-print-debuginfo"):
        assert run("opt", flag, CASE, "-o", tmp_path / "a")[0] == 0
        assert run("opt", "--refine-usage", tmp_path / "a")[1] == expected
        assert run("why", tmp_path / "a", "@main", "%0")[1].startswith("%0 is external")
    assert f'loc("{CASE}":4:12)' in run("opt", "--refine-usage", "--mlir-print-debuginfo", CASE)[1]


def test_a_bad_chunk_is_reported_at_its_line_and_replaces_nothing(run, tmp_path):
    source, output = tmp_path / "in.mlir", tmp_path / "out.mlir"
    source.write_text("func.func private @a()\n// -----\nnonsense\n// -----\nfunc.func private @b()\n")
    output.write_text("kept")
    status, out, err = run("opt", "--split-input-file", source)
    assert (status, out.count("// -----"), out.count("func.func")) == (1, 2, 2)
    assert err.startswith(f"{source}:3:1: error: ")
    assert run("opt", "--split-input-file", source, "-o", output)[0] == 1
    assert output.read_text() == "kept"


def test_the_output_can_be_the_input_or_a_link_to_it(run, tmp_path):
    path, link = Path(shutil.copy(CASE, tmp_path / "modèle 1.mlir")), tmp_path / "link"
    path.chmod(0o640)
    link.symlink_to(path)
    assert run("opt", "--refine-usage", path, "-o", link)[0] == 0
    assert "<*>" not in path.read_text()
    assert (link.is_symlink(), path.stat().st_mode & 0o777, len(list(tmp_path.iterdir()))) == (True, 0o640, 2)


@pytest.mark.parametrize(
    ("output", "reason"), [("absent/out.mlir", "No such file"), (".", "directory"), ("/dev/full", "No space")]
)
def test_an_unwritable_output(run, tmp_path, output, reason):
    if output.startswith("/") and not os.path.exists(output):
        pytest.skip("this system has no device that is always full")
    status, _, err = run("opt", CASE, "-o", tmp_path / output)
    assert status == 1
    assert "error: cannot write the file" in err
    assert reason in err


def test_a_write_that_fails_half_way_loses_nothing(tmp_path):
    import resource

    path = tmp_path / "big.mlir"
    path.write_text(text := shapes.generate("tied", 200))
    done = subprocess.run(
        [*DFX, "opt", "--refine-usage", path, "-o", path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (1, f"{path}: error: cannot write the file: File too large\n")
    assert (path.read_text(), list(tmp_path.iterdir())) == (text, [path])


@pytest.mark.parametrize("command", [["opt"], ["analyze", "usage"]])
def test_a_closed_pipe_ends_quietly(command):
    with subprocess.Popen([*DFX, *command, "-"], stdin=-1, stdout=-1, stderr=-1) as process:
        process.stdout.close()
        process.stdin.write(shapes.generate("tied", 100).encode())
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_cleanly(tmp_path, stop):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with subprocess.Popen([*DFX, "opt", pipe, "-o", tmp_path / "out"], stderr=-1) as process, pipe.open("w"):
        process.send_signal(stop)
        assert (process.stderr.read(), process.wait()) == (b"dfx: interrupted\n", 130)
    assert list(tmp_path.iterdir()) == [pipe]


def test_help_does_not_load_mlir():
    code = (
        "import sys; from dfx.cli import main; main(['--help']); main(['opt', '--help']); print('iree' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.endswith("False\n")


@pytest.mark.parametrize("command", ["opt", "analyze", "why", "query", "report", "lower", "compile", "memory"])
def test_each_command_has_help(command, run):
    status, printed, _ = run(command, "--help")
    assert (status, printed.split()[:3]) == (0, ["usage:", "dfx", command])


def test_version(run):
    assert run("--version")[1].startswith(f"dfx {dfx.__version__} (IREE 3.1")


def test_analyze_json(run):
    assert json.loads(run("analyze", "usage", CASE, "--json")[1])[0] == {
        "function": "@main",
        "value": "%splat",
        "line": 4,
        "usage": ["external", "transfer_read", "transfer_write"],
        "lifetime": "external",
    }


def test_why_one_bit(run):
    assert run("why", CASE, "@main", "%out", "--bit", "transfer_read")[1].splitlines()[1:] == [
        f"  %splat is transferred to %out: stream.async.transfer at {CASE}:5:10",
        f"  %splat gets transfer_read: stream.async.transfer at {CASE}:5:10",
    ]
    assert (
        "has no bit mutant; it has indirect, external, mutable" in run("why", CASE, "@main", "%out", "--bit=mutant")[2]
    )


@pytest.mark.parametrize("command", [["analyze", "usage", "FILE"], ["why", "FILE", "@f", "%x"]])
def test_a_model_is_told_to_be_lowered(run, tmp_path, command):
    model = tmp_path / "model.mlir"
    model.write_text("func.func @f(%x: tensor<4xf32>) { return }")
    status, _, err = run(*(model if word == "FILE" else word for word in command))
    assert status == 1
    assert f"dfx lower {model}" in err


def test_control_characters_in_a_name_stay_text(run, tmp_path):
    path = tmp_path / "a.mlir"
    path.write_text('util.func @"a\\0A\\1B[2J"(%x: !stream.resource<*>) { util.return }')
    out = run("analyze", "usage", path)[1]
    assert "@a\\n\\x1b[2J" in out
    assert "\x1b" not in out

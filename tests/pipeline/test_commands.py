"""`dfx lower` and `dfx compile` as commands: flags, failures, interrupts and progress."""

import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from dfx.cli import main
from dfx.pipeline import FlagError, compile_model, lower
from tests.pipeline.models import iree_compile

pytestmark = pytest.mark.usefixtures("folder")
DFX = [sys.executable, "-m", "dfx"]


@pytest.mark.parametrize(
    "flag",
    [
        "--compile-to=flow",
        "--compile-to=nowhere",
        "--compile-from=stream",
        "--compile-mode=vm",
        "--iree-execution-model=host-only",
        "--split-input-file",
        "--dump-compilation-phases-to=phases",
        "--mlir-print-ir-tree-dir=dump",
        "--mlir-print-ir-after=iree-stream-refine-usage",
        "--remarks-filter=.*",
        "--iree-hal-list-target-backends",
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused_by_name(flag, folder, capsys):
    assert main(["compile", *flag.split("="), "model.mlir", "-o", "out"]) == 2
    assert f"{flag} cannot be honoured: " in capsys.readouterr().err
    assert os.listdir(folder) == ["model.mlir"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--compile-to=hal", "--compile-to=hal cannot be honoured"),
        ("--iree-opt-levl=O2", "did you mean --iree-opt-level"),
        ("--iree-opt-levl O2", "did you mean --iree-opt-level"),
        ("-O2", "did you mean --iree-opt-level=O2?"),
        ("--iree-opt-level", "--iree-opt-level needs a value"),
        ("other.mlir", "one model at a time"),
        ("--iree-parameter-encoder-output-file=a}b", "quotes or braces"),
        ("@loop", "@loop includes itself"),
        ("@open", "cannot read the flags in @open"),
    ],
)
def test_bad_usage(arguments, message, folder, capsys):
    (folder / "loop").write_text("@loop")
    (folder / "open").write_text("'")
    assert main(["lower", "model.mlir", *arguments.split()]) == 2
    assert message in capsys.readouterr().err


def test_flags_come_from_files_too(folder, capsys):
    (folder / "outer").write_text("--iree-hal-target-backends\n  vmvx @inner")
    (folder / "inner").write_text("-o 'the result.mlir'")
    assert main(["lower", "@outer", "model.mlir"]) == 0
    text = (folder / "the result.mlir").read_text()
    assert "vmvx" in text
    assert "llvm-cpu" not in text
    (folder / "inner").write_text("--split-input-file")
    with pytest.raises(FlagError, match="split-input-file"):
        lower("model.mlir", "out", flags=["@outer"])


def test_irees_errors_arrive_whole_and_nothing_is_lost(folder, capsys):
    (folder / "bad.mlir").write_text(f"func.func @main() {{\n  %0 = arith.addi %x, %x : i32 // {'long ' * 900}\n}}")
    (folder / "out.vmfb").write_text("earlier")
    assert main(["compile", "bad.mlir", "-o", "out.vmfb"]) == 1
    theirs = iree_compile("bad.mlir").stderr.decode()
    assert capsys.readouterr().err == f"{theirs}bad.mlir: error: iree-compile failed while forming dispatches\n"
    assert (folder / "out.vmfb").read_text() == "earlier"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.mlir -o out", "absent.mlir: error: cannot read the file"),
        (". -o out", ".: error: cannot read the file"),
        ("model.mlir -o absent/out", "absent/out: error: cannot write the file"),
        ("model.mlir -o ./model.mlir", "./model.mlir: error: the output would replace the model"),
    ],
)
def test_bad_paths(arguments, message, capsys):
    assert main(["compile", *arguments.split()]) == 1
    assert capsys.readouterr().err.startswith(message)


def test_onnx_without_the_extra_names_it(folder, monkeypatch, capsys):
    (folder / "model.onnx").touch()
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert main(["lower", "model.onnx"]) == 1
    assert "pip install onnx" in capsys.readouterr().err


def test_a_failing_refinement_leaves_nothing(folder):
    with pytest.raises(ZeroDivisionError):
        compile_model("model.mlir", "out.vmfb", lambda program: 1 / 0)
    assert os.listdir(folder) == ["model.mlir"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_leaves_nothing(number, folder):
    command = [*DFX, "lower", "-", "-o", "out.mlir"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # a background job inherits SIGINT ignored
    ) as process:
        while process.poll() is None and not list(folder.parent.glob("work/.dfx-*")):
            time.sleep(0.01)
        process.send_signal(number)  # it is waiting for its input
        assert process.wait() == 130
    assert os.listdir(folder) == ["model.mlir"]


def test_in_a_pipe_there_is_the_result_and_nothing_else(folder):
    done = subprocess.run([*DFX, "lower", "-"], input=(folder / "model.mlir").read_bytes(), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"!stream.resource<*>" in done.stdout


def test_a_terminal_shows_each_step_and_is_left_clean(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    subprocess.run([*DFX, "lower", "model.mlir", "-o", "lowered.mlir"], stderr=terminal, check=True)
    subprocess.run([*DFX, "analyze", "usage", "lowered.mlir"], stderr=terminal, stdout=subprocess.DEVNULL, check=True)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as file, suppress(OSError):
        while more := file.read(4096):
            shown += more
    for step in (b"forming dispatches", b"lowering to streams", b"reading lowered.mlir", b"solving usage"):
        assert b"dfx: %s..." % step in shown
    assert shown.endswith(b"\r\x1b[K\r")
    assert b"\n" not in shown

import os
import signal
import subprocess
import sys
import time

import pytest

from dfx import InputError, Location
from dfx.ir._guards import trial
from tests.test_children import ends_soon

CRASH = InputError("it crashed", Location("in.mlir"))
WAITING = """
import os, signal, time
from dfx._startup import lean
lean(keep_numpy=False)
from dfx import InputError
from dfx.ir._guards.trial import try_in_a_child
try:
    try_in_a_child(lambda: (print(os.getpid(), flush=True), time.sleep(100)), 0, crash=InputError("crash"))
except KeyboardInterrupt:
    print("interrupted", flush=True)
    time.sleep(100)
"""


def test_a_crash_is_an_error():
    with pytest.raises(InputError, match="it crashed"):
        trial.try_in_a_child(os.abort, 0, crash=CRASH)


def test_a_child_that_only_waits_is_ended(monkeypatch):
    monkeypatch.setattr(trial, "_CPU_SECONDS", 1)
    monkeypatch.setattr(trial, "_WALL_FACTOR", 1)
    with pytest.raises(InputError, match=r"in\.mlir: error: MLIR did not finish within 1 s"):
        trial.try_in_a_child(lambda: time.sleep(100), 0, crash=CRASH)


def test_a_host_that_reaps_its_own_children():
    def refuse():
        raise InputError("refused", Location("in.mlir", 2, 3))

    usual = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        with pytest.raises(InputError, match=r"in\.mlir:2:3: error: refused"):
            trial.try_in_a_child(refuse, 0, crash=CRASH)
    finally:
        signal.signal(signal.SIGCHLD, usual)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a child with its parent")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_child_outlives_its_caller(stop):
    with subprocess.Popen([sys.executable, "-c", WAITING], stdout=subprocess.PIPE) as parent:
        try:
            child = int(parent.stdout.readline())
            parent.send_signal(stop)
            if stop == signal.SIGINT:  # the parent lives on
                assert parent.stdout.readline() == b"interrupted\n"
            assert ends_soon(child)
        finally:
            parent.kill()

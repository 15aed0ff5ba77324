import _thread
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dfx
from benchmarks import shapes
from dfx.ir import StaleError
from dfx.ir._guards.threads import with_deep_stack
from tests.ir.document.samples import MLIR_22, PLAIN, load, written


@pytest.fixture(autouse=True)
def _frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual)


@pytest.fixture
def slow_thread_starts(monkeypatch):
    """Pauses while the lock on the stack size is held."""
    start = _thread.start_new_thread
    monkeypatch.setattr(_thread, "start_new_thread", lambda *arguments: (start(*arguments), time.sleep(0.02))[0])


def at_once(*functions):
    barrier = threading.Barrier(len(functions))
    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(lambda function: (barrier.wait(), function())[1], functions))


@pytest.mark.usefixtures("slow_thread_starts")
def test_threads_load_bytecode_while_others_start():
    data = written(load(PLAIN), bytecode=True)
    assert at_once(*[lambda: dfx.parse(data).text()] * 3) == [PLAIN + "\n"] * 3


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.usefixtures("slow_thread_starts")
def test_a_users_fork_can_use_dfx():
    inside = threading.Event()

    def fork():
        inside.wait()
        if (child := os.fork()) == 0:
            try:
                os._exit(7 if dfx.parse(PLAIN).ops("arith.addi")[0].result.name == "%0" else 1)
            finally:
                os._exit(2)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    assert at_once(fork, lambda: with_deep_stack(lambda: (inside.set(), time.sleep(0.1))))[0] == 7


@pytest.mark.parametrize("text", [shapes.generate("cfg", 20), MLIR_22], ids=["branches", "repaired"])
def test_threads_that_share_a_fresh_program_see_the_same_objects(text):
    def look():
        ops = [
            (op, op.attributes, op.successors, op.function, op.location, program.spelling(op)) for op in program.ops()
        ]
        return ops, [(value, value.type, value.name, value.uses) for value in program.values()], program.type("i7")

    for _ in range(5):
        program = dfx.parse(text)
        first, *others = at_once(*[look] * 4)
        assert others == [first] * 3
        assert first == look()


def test_reading_during_an_edit_gives_the_old_answer_or_an_error():
    constants = "".join(f"%c{number} = arith.constant {number} : i32\n" for number in range(300))
    program = dfx.parse(f"func.func @f() {{\n{constants}return\n}}")
    ops, plan = program.ops("arith.constant"), dfx.Plan(program)
    for op in ops:
        plan.erase(op)

    def read():
        with pytest.raises(StaleError):  # noqa: PT012
            while True:
                assert [op.attribute("value") for op in ops] == list(range(300))

    at_once(read, read, lambda: program.apply(plan))
    assert not program.ops("arith.constant")

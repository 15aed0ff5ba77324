"""Predictions against real runs of generated programs that have dynamic shapes or mutable globals."""

import iree.runtime as runtime
import numpy as np
import pytest

import dfx.device
from tests.oracles.execution import in_process
from tests.oracles.tensor_programs import FREE_STATE, Call, Function, TensorProgram
from tests.oracles.trials import VMVX, by_dfx, by_iree

COMPILERS = {"iree": by_iree, "dfx": by_dfx}
FUNCTIONS = {
    "align": lambda a, b: -(-a // b) * b,
    "ceildiv": lambda a, b: -(-a // b),
    "div": lambda a, b: a // b,
    "mod": lambda a, b: a % b,
}
peers = pytest.mark.peers


def send_most_allocated(sender, module, calls):
    """The most device bytes at any time from loading to the last call. Results are dropped as they come."""
    instance, device = runtime.VmInstance(), runtime.get_driver("local-sync").create_default_device()
    program = runtime.VmModule.copy_buffer(instance, module)
    context = runtime.VmContext(instance, modules=[runtime.create_hal_module(instance, device), program])
    for call in calls:
        function = runtime.FunctionInvoker(context, device, program.lookup_function(call.function.name))
        function(*(runtime.asdevicearray(device, array.copy()) for array in call.arguments))
    sender.send(device.allocator.statistics["device_bytes_peak"])


def allocated(footprint):
    """The part of the total that is not mapped."""
    return footprint.total_bytes - footprint.process.constants.number


def dynamic_programs(seeds):
    return [seed for seed in seeds if TensorProgram(seed).is_dynamic]


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("seed", [15, *(pytest.param(seed, marks=peers) for seed in dynamic_programs(range(16, 45)))])
def test_a_dynamic_total_is_that_of_a_real_run_at_each_width(seed, compiler):
    program = TensorProgram(seed)
    module = COMPILERS[compiler](program.text)
    general = dfx.device.memory(program.text, compiler=compiler, flags=VMVX, bound=64)[0].process
    for width in (program.width, 64):
        arguments = [np.ones((rows, width), np.int32) for rows in program.public[0].arguments]
        call = Call(program.public[0], [*arguments, np.array([1, 3], np.int32)], [])
        shapes = {index: array.shape for index, array in enumerate(call.arguments)}
        real = in_process(send_most_allocated, module, [call])
        said = eval(general.total.formula, FUNCTIONS | {f"arg{index}": shape for index, shape in shapes.items()})
        assert real == said - general.constants.number
        assert said <= general.total.most
    assert allocated(dfx.device.memory(program.text, compiler=compiler, flags=VMVX, shapes=shapes)[0]) == real


def real_and_predicted(seed, compiler="dfx"):
    """Each function is called four times, on two paths, so later calls find the state that earlier ones left."""
    program = TensorProgram(seed)
    assert program.globals
    real = in_process(send_most_allocated, COMPILERS[compiler](program.text), program.calls() * 2)
    return real, max(map(allocated, dfx.device.memory(program.text, compiler=compiler, flags=VMVX)))


@pytest.mark.parametrize(("seed", "compiler"), [(16, "iree"), (16, "dfx")])
def test_the_total_with_mutable_globals_is_that_of_real_calls(seed, compiler):
    real, said = real_and_predicted(seed, compiler)
    assert real == said


def test_a_buffer_that_a_loop_carries_to_a_return_is_held_although_it_is_dead():
    real, said = real_and_predicted(54)
    assert real == said


def stateful(size):
    type = f"tensor<{size}xi32>"
    return f"""util.global private mutable @state : {type}
    func.func @main(%x: {type}) -> {type} {{
      %new = arith.muli %x, %x : {type}
      util.global.store %new, @state : {type}
      return %x : {type}
    }}
    func.func @read() -> {type} {{
      %state = util.global.load @state : {type}
      return %state : {type}
    }}"""


@pytest.mark.parametrize(("size", "compiler"), [("1024", "iree"), ("?", "dfx")])
def test_the_total_has_the_state_that_an_earlier_call_leaves(size, compiler):
    text, call = stateful(size), Call(Function("main", [], []), [np.ones(1024, "i")], [])
    main = dfx.device.memory(text, compiler=compiler, flags=VMVX, shapes={0: [1024]})["@main"]
    assert main.process.retained.number == 4096
    assert allocated(main) == in_process(send_most_allocated, COMPILERS[compiler](text), [call] * 3)


def test_state_whose_size_another_function_chose_is_unknown():
    report = dfx.device.memory(stateful("?"), flags=VMVX)
    assert report["@main"].process.retained.formula == "4*arg0[0]"
    assert str(report["@read"].process.total) == "unknown"
    assert "the size of the state depends on earlier calls" in report["@read"].unknowns


def test_globals_that_loading_packed_together_stay_allocated_until_all_are_replaced():
    real, said = real_and_predicted(FREE_STATE + 39)
    assert real <= said


def test_a_size_that_a_callee_returns_is_known():
    real, said = real_and_predicted(166)
    assert real <= said


@peers
def test_no_calls_with_mutable_globals_need_more_than_the_total_and_many_need_just_that():
    """The others miss the path that needs most, or free the old state early."""
    pairs = [real_and_predicted(seed) for seed in range(FREE_STATE, FREE_STATE + 8)]
    assert all(real <= said for real, said in pairs)
    assert sum(real == said for real, said in pairs) >= len(pairs) / 3

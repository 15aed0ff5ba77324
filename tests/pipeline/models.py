"""Small models, and the ways to compile and run them that dfx is compared with."""

import subprocess

import iree.runtime as runtime
import numpy as np

from dfx.toolchain._tools import tool_path

LOCAL_CPU = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
]

# A constant, a variable, an initializer and two dispatches, so that each option of the stream phase has an effect.
STATEFUL = """
util.global private @scale = dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
util.global private mutable @total = dense<[4.0, 3.0, 2.0, 1.0]> : tensor<4xf32>
func.func @main(%x: tensor<4x4xf32>) -> tensor<4xf32> {
  %scale = util.global.load @scale : tensor<4xf32>
  %total = util.global.load @total : tensor<4xf32>
  %a = stablehlo.dot %x, %scale : (tensor<4x4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %b = stablehlo.dot %x, %a : (tensor<4x4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %c = stablehlo.dot %x, %b : (tensor<4x4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %sum = stablehlo.add %total, %c : tensor<4xf32>
  util.global.store %sum, @total : tensor<4xf32>
  %y = stablehlo.dot %x, %sum : (tensor<4x4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
"""


def iree_compile(*arguments):
    """One uninterrupted compile."""
    return subprocess.run([tool_path("iree-compile"), *map(str, arguments), *LOCAL_CPU], capture_output=True)


def iree_opt(*arguments):
    return subprocess.run([tool_path("iree-opt"), *map(str, arguments)], capture_output=True, check=True).stdout


def execute(path, *inputs, function="main"):
    instance = runtime.VmInstance()
    device = runtime.get_driver("local-sync").create_default_device()
    program = runtime.VmModule.copy_buffer(instance, path.read_bytes())
    context = runtime.VmContext(instance, modules=[runtime.create_hal_module(instance, devices=[device]), program])
    return np.array(runtime.FunctionInvoker(context, device, program.lookup_function(function))(*inputs).to_host())

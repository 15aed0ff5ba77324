"""Follows docs/guide/deploy.md, which downloads a model, and checks its total against a real process."""

import shutil
import subprocess
import sys
from contextlib import chdir

import pytest

import dfx.device
from dfx.toolchain._tools import tool_path
from tests.test_docs import BLOCK, DEPLOY, ROOT, check_console

pytestmark = pytest.mark.peers

HOST_CPU = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",  # code for a generic one takes minutes
]
CALL = """
import os, re
import iree.runtime as runtime
import numpy as np

instance, device = runtime.VmInstance(), runtime.get_driver("local-sync").create_default_device()
index = runtime.ParameterIndex()
index.load("model.irpa", mmap=True)
parameters = runtime.create_io_parameters_module(instance, index.create_provider(scope="model"))
program = runtime.VmModule.mmap(instance, "model.vmfb")
context = runtime.VmContext(instance, modules=[parameters, runtime.create_hal_module(instance, device), program])
logits = runtime.FunctionInvoker(context, device, program.lookup_function("main"))(np.arange(1024)[None]).to_host()
assert logits.shape == (1, 1, 49152) and np.isfinite(logits).all()
with open("/proc/self/status") as status:
    print(1024 * int(re.search(r"VmHWM:\\s*(\\d+) kB", status.read())[1]), flush=True)
os._exit(0)
"""
"""Loads the module, calls it, and prints the most bytes that its process has had resident."""


@pytest.fixture(scope="module")
def blocks():
    return [block for language, _, block in BLOCK.findall(DEPLOY.read_text()) if language == "console"]


@pytest.fixture(scope="module")
def exported(blocks, tmp_path_factory):
    """Works in a folder in which the page's first command has exported the model."""
    folder = tmp_path_factory.mktemp("deploy")
    shutil.copytree(ROOT / "examples", folder / "examples")
    with chdir(folder):
        check_console(blocks[0])
        yield
    shutil.rmtree(folder)  # the archive is large, and pytest would keep it


@pytest.mark.usefixtures("exported")
def test_the_page_leads_to_the_layer_that_costs_most(blocks):
    assert "lm_head" in blocks[1]
    for block in blocks[1:]:
        check_console(block)


@pytest.mark.usefixtures("exported")
def test_the_total_is_within_5_percent_of_the_resident_size():
    subprocess.run([tool_path("iree-compile"), "model.mlir", *HOST_CPU, "-o", "model.vmfb"], check=True)
    resident = int(subprocess.check_output([sys.executable, "-c", CALL]))
    assert dfx.device.memory("model.mlir", flags=HOST_CPU)["@main"].total_bytes == pytest.approx(resident, rel=0.05)

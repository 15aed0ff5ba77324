"""`dfx compile` and `dfx.device.compile`."""

import numpy as np
import pytest

import dfx.device
from dfx.cli import main
from tests.device.models import CACHE, UPDATE
from tests.oracles.execution import first_fault
from tests.oracles.tensor_programs import Call, Function
from tests.oracles.trials import VMVX, by_dfx, by_iree

X, ROW = np.zeros((8, 64), np.int32), np.ones((1, 64), np.int32)
CALLS = [Call(Function("main", [], []), [X, ROW, np.array(7, np.int32)], [np.concatenate([X[1:], ROW])])]
OVERWRITTEN = "on local-sync, argument 0 of call 1 is wrong after call 1"


def test_an_argument_is_kept_where_iree_overwrites_it(tmp_path, capsys):
    (model := tmp_path / "update.mlir").write_text(UPDATE)
    assert main(["compile", str(model), "-o", str(tmp_path / "out"), "--remarks", "--no-plan-memory", *VMVX]) == 0
    assert "net.py:7:5: remark: stream.async.dispatch gets a copy" in capsys.readouterr().err
    assert first_fault((tmp_path / "out").read_bytes(), CALLS) is None
    assert first_fault(by_iree(UPDATE), CALLS) == OVERWRITTEN == first_fault(by_dfx(UPDATE, donate=[0]), CALLS)


def test_a_call_waits_for_the_last_write_into_the_argument_that_it_returns():
    text = by_dfx(CACHE, [*VMVX, "--compile-to=hal"]).decode()
    assert "hal.fence.await" in text[text.rindex("hal.device.queue.") :]


def test_a_wrong_donation_loses_nothing(tmp_path):
    (output := tmp_path / "out").write_text("earlier")
    with pytest.raises(dfx.InputError, match="cannot donate 5"):
        dfx.device.compile(UPDATE, output, donate=[5])
    assert output.read_text() == "earlier"


@pytest.mark.parametrize(
    ("flags", "sign"),
    [
        ("--iree-hal-target-device=vulkan", b"vulkan-spirv-fb"),
        pytest.param(
            "--iree-hal-target-device=cuda --iree-cuda-target=sm_80", b".target sm_80", marks=pytest.mark.peers
        ),
        pytest.param("--iree-hal-target-device=hip --iree-rocm-target=gfx942", b"gfx942", marks=pytest.mark.peers),
    ],
)
def test_it_compiles_for_a_gpu_with_the_cache_in_place(flags, sign):
    assert sign in by_dfx(CACHE, flags.split())
    main = dfx.device.memory(CACHE, compiler="dfx", flags=flags.split())[0]
    assert (main.arguments[0].donation, main.copied_bytes) == ("in place", 0)

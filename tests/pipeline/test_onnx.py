"""ONNX models, which need the extra."""

import numpy as np
import pytest

import dfx.device
from dfx.cli import main
from tests.pipeline.models import execute, iree_compile

pytestmark = [pytest.mark.peers, pytest.mark.usefixtures("folder")]


def test_an_old_opset_with_weights_in_another_file(folder):
    import onnx

    weights = np.arange(16, dtype=np.float32).reshape(4, 4)
    model = onnx.parser.parse_model(
        '<ir_version: 7, opset_import: ["" : 11]> main (float[2,4] x) => (float[2,4] y)'
        "{ product = MatMul(x, weights)  y = Relu(product) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    (folder / "models").mkdir()
    onnx.save(model, "models/small.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert main(["compile", "models/small.onnx", "-o", "small.vmfb"]) == 0
    x = np.array([[1, -2, 3, -4], [1, 2, 3, 4]], np.float32)
    np.testing.assert_array_equal(execute(folder / "small.vmfb", x), np.maximum(x @ weights, 0))
    (result,) = dfx.device.memory("models/small.onnx")["main"].live
    assert str(result.buffer.source) in ("small.onnx#product:1", "small.onnx#y:2")


@pytest.mark.parametrize("contents", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_file_that_is_no_model(contents, folder, capsys):
    (folder / "bad.onnx").write_bytes(contents)
    assert main(["lower", "bad.onnx"]) == 1
    assert capsys.readouterr().err.startswith("bad.onnx: error: cannot import it as an ONNX model")


def test_minilm_gives_the_embedding_of_a_plain_compile(folder, capsys):
    from huggingface_hub import hf_hub_download
    from iree.compiler.tools.import_onnx import __main__ as importer

    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    assert main(["lower", model, "-o", "lowered.mlirbc"]) == 0
    assert main(["analyze", "usage", "lowered.mlirbc"]) == 0
    assert "Largest buffers" in capsys.readouterr().out
    assert main(["report", "lowered.mlirbc", "-o", "report.html"]) == 0
    assert (folder / "lowered.mlirbc").stat().st_size > 80_000_000
    assert 100_000 < (folder / "report.html").stat().st_size < 3_000_000
    assert main(["compile", model, "-o", "ours.vmfb"]) == 0
    importer.main(importer.parse_arguments([model, "--opset-version=17", "-o", "plain.mlir"]))
    assert iree_compile("plain.mlir", "-o", "theirs.vmfb").returncode == 0

    tokens = np.array([[101, 2023, 2003, 2019, 2742, 6251, 102]])
    inputs = tokens, np.ones_like(tokens), np.zeros_like(tokens)
    ours, theirs = (execute(folder / name, *inputs, function="torch_jit") for name in ("ours.vmfb", "theirs.vmfb"))
    assert ours.shape == (1, 7, 384)
    assert ours.std() > 0.1
    np.testing.assert_array_equal(ours, theirs)

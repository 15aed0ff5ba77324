"""From an ONNX file to MLIR bytecode: `python -m dfx.toolchain._onnx MODEL OUT`.

IREE's own command for this prints the weights as text. It runs in a process of its own because it needs the
bindings in full, and so that its copies of the weights are gone before the compile begins.
"""

from __future__ import annotations

import os
import sys
from typing import Any

import onnx
from iree.compiler import ir
from iree.compiler.extras import onnx_importer

_LARGEST_SHAPE_BYTES = 1 << 16
_OLDEST_OPSET = 17
"""IREE lowers many ops only in their recent versions."""


def import_model(path: str, output: str) -> None:
    # Weights in files of their own stay there until the graph is ready: ONNX's tools cannot take more than 2 GB.
    model = onnx.load(path, format="protobuf", load_external_data=False)
    if not model.graph.output:
        raise ValueError("it has no graph with outputs")
    weights = _take_weights(model)
    model = onnx.shape_inference.infer_shapes(_upgraded(model, path), data_prop=True)
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            tensor.raw_data = weights.pop(tensor.name)
    onnx.load_external_data_for_model(model, os.path.dirname(path))
    for node in model.graph.node:
        node.name = node.name or "+".join(node.output)
    information = onnx_importer.ModelInfo(model)
    module = information.create_module(context=ir.Context()).operation
    onnx_importer.NodeImporter.define_function(information.main_graph, module).import_all()
    _cite_nodes(module, model, path)
    module.verify()
    with open(output, "wb") as file:
        module.write_bytecode(file)


def _take_weights(model: Any) -> dict[str, bytes]:
    """ONNX's tools copy a model several times, and need only the values of small tensors, which may be shapes."""
    weights = {}
    for tensor in model.graph.initializer:
        if len(data := tensor.raw_data) > _LARGEST_SHAPE_BYTES:
            weights[tensor.name], tensor.raw_data = data, b""
    return weights


def _cite_nodes(module: Any, model: Any, path: str) -> None:
    """An ONNX file has no lines. So an op's place is `model.onnx#name`, and its line is the number of that node."""
    numbers = {node.name: number for number, node in enumerate(model.graph.node, 1)}
    for function in module.regions[0].blocks[0]:
        for op in function.regions[0].blocks[0]:
            if isinstance(op.location, ir.NameLoc) and (name := op.location.name_str) in numbers:
                file = f"{os.path.basename(path)}#{name}"
                op.operation.location = ir.Location.file(file, numbers[name], 0, context=module.context)


def _upgraded(model: Any, path: str) -> Any:
    if all(opset.version >= _OLDEST_OPSET for opset in model.opset_import if opset.domain in ("", "ai.onnx")):
        return model
    try:
        return onnx.version_converter.convert_version(model, _OLDEST_OPSET)
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        print(f"{path}: warning: cannot convert it to opset {_OLDEST_OPSET}: {error}", file=sys.stderr)
        return model


if __name__ == "__main__":
    try:
        import_model(*sys.argv[1:])
    except Exception as error:  # ONNX, protobuf and the importer share no base class
        sys.exit(f"{sys.argv[1]}: error: cannot import it as an ONNX model: {error}")

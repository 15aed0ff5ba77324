"""Pretrained models with both compilers: `python -m benchmarks.pretrained FOLDER [NAME...]`.

For each it prints the CPU time to compile (the median and the range), the distance between the two results, and the
peak of a real call beside the predicted one. It needs torch, transformers, iree-turbine and onnx, and downloads the
models, so `make bench` leaves it out.
"""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.calls import call
from benchmarks.measuring import DFX, measure
from dfx.toolchain._tools import tool_path
from tests.pipeline.models import LOCAL_CPU

_RANDOM = np.random.default_rng(0)
_ROUNDS = 3


def _sentences(count: int, length: int) -> list[np.ndarray]:
    tokens = _RANDOM.integers(1000, 9000, (count, length))
    return [tokens, np.ones_like(tokens), np.zeros_like(tokens)]


def _images(count: int) -> list[np.ndarray]:
    return [_RANDOM.standard_normal((count, 3, 224, 224), np.float32)]


INPUTS = {
    "minilm": [_sentences(1, 16), _sentences(4, 128)],
    "resnet": [_images(1), _images(3)],
    "gpt2": [_sentences(1, 64)[:1]],
}


def export(name: str, path: Path) -> None:
    if name == "minilm":
        from huggingface_hub import hf_hub_download

        from dfx.toolchain._onnx import import_model

        import_model(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), str(path))
        return
    import torch
    from iree.turbine import aot
    from transformers import AutoModelForImageClassification, GPT2LMHeadModel

    class Logits(torch.nn.Module):
        def __init__(self, model: torch.nn.Module) -> None:
            super().__init__()
            self.model = model

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            if name != "gpt2":
                return self.model(x).logits
            # The mask that transformers would make uses an op that IREE lacks.
            return self.model(x, attention_mask=torch.full((1, 1, 64, 64), -1e9).triu(1)).logits

    if name == "gpt2":
        model = GPT2LMHeadModel.from_pretrained("openai-community/gpt2", attn_implementation="eager", use_cache=False)
    else:
        model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    shapes = {"x": {0: torch.export.Dim("batch", max=64)}} if name == "resnet" else None
    example = torch.from_numpy(INPUTS[name][-1][0])
    aot.export(Logits(model).eval(), args=(example,), dynamic_shapes=shapes).save_mlir(path)


def predicted(model: Path, compiler: str, function: str, inputs: list[np.ndarray]) -> int:
    shapes = [f"--shape={index}={'x'.join(map(str, each.shape))}" for index, each in enumerate(inputs)]
    printed = subprocess.check_output([DFX, "memory", model, f"--compiler={compiler}", "--json", *shapes])
    return next(each["peak_bytes"] for each in json.loads(printed) if each["function"] == f"@{function}")


def times(model: Path, modules: dict[str, Path]) -> str:
    """The three commands take turns, and each ratio is between runs of one round."""
    commands = [
        (tool_path("iree-compile"), model, *LOCAL_CPU, "-o", modules["iree"]),
        (DFX, "compile", model, "-o", modules["dfx"]),
        (DFX, "memory", model),
    ]
    rounds = []
    for _ in range(_ROUNDS):
        for module in modules.values():
            module.unlink(missing_ok=True)  # or replacing it would be timed
        rounds.append([measure(*command).seconds for command in commands])
    theirs, ours, asking = np.array(rounds).T
    columns = {"iree-compile, s": theirs, "dfx compile": ours / theirs, "dfx memory": asking / theirs}
    return "; ".join(
        f"{name} {np.median(each):.2f} ({each.min():.2f} to {each.max():.2f})" for name, each in columns.items()
    )


def main(folder: str, *names: str) -> None:
    for name in names or INPUTS:
        model, function = Path(folder, f"{name}.mlirbc"), "torch_jit" if name == "minilm" else "main"
        if not model.exists():
            export(name, model)
        modules = {compiler: model.with_suffix(f".{compiler}.vmfb") for compiler in ("iree", "dfx")}
        print(f"{name}: {times(model, modules)}")
        for inputs in INPUTS[name]:
            results = {compiler: call(module, function, inputs) for compiler, module in modules.items()}
            distance = np.abs(results["iree"][0] - results["dfx"][0]).max()
            print(f"  {inputs[0].shape}: results differ by {distance}")
            for compiler, (_, cost) in results.items():
                said = predicted(model, compiler, function, inputs)
                print(f"    {compiler}: peak {cost.peak:,}, predicted {said:,}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

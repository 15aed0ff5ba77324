"""Peak against time over a range of budgets: `python -m benchmarks.budgets FOLDER [NAME...]`.

Each model is compiled by iree-compile, by `dfx compile`, and under budgets that are shares of IREE's peak. Every figure
is from a real call on local-sync, and every result is compared with that of torch or onnxruntime. The plot goes to
FOLDER/budgets.png. It downloads the models, so `make bench` leaves it out.
"""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.calls import Cost, call
from benchmarks.measuring import DFX
from dfx.toolchain._tools import tool_path

MIB = 1 << 20
FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
]
SHARES = (1 / 5, 1 / 10, 1 / 20)
TITLES = {
    "minilm": "MiniLM, 8x512",
    "smollm2": "SmolLM2-135M, 1x1024",
    "resnet": "ResNet-50, batch 8",
    "whisper": "Whisper-tiny's encoder",
}


def export(name: str, folder: Path) -> None:
    """Writes the model with static shapes, its weights, its inputs and the right result."""
    folder.mkdir(parents=True, exist_ok=True)
    inputs, right = (_export_minilm if name == "minilm" else _export_from_torch)(name, folder)
    np.savez(folder / "arrays.npz", *inputs, right=right)


def _export_minilm(_: str, folder: Path) -> tuple[list[np.ndarray], np.ndarray]:
    import onnx
    import onnxruntime
    from huggingface_hub import hf_hub_download

    from dfx.toolchain._onnx import import_model

    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    for each in (*model.graph.input, *model.graph.output):
        for dim, size in zip(each.type.tensor_type.shape.dim, (8, 512), strict=False):
            dim.dim_value = size
    model.graph.name = "main"
    onnx.save(model, folder / "model.onnx")
    import_model(str(folder / "model.onnx"), str(folder / "model.mlir"))
    tokens = np.random.default_rng(0).integers(1000, 9000, (8, 512))
    inputs = [tokens, np.ones_like(tokens), np.zeros_like(tokens)]
    named = {each.name: array for each, array in zip(model.graph.input, inputs, strict=True)}
    return inputs, onnxruntime.InferenceSession(folder / "model.onnx").run(None, named)[0]


def _export_from_torch(name: str, folder: Path) -> tuple[list[np.ndarray], np.ndarray]:
    import torch
    import transformers
    from iree.turbine import aot

    from examples.smollm2 import Prefill

    class FirstResult(torch.nn.Module):
        def __init__(self, model: torch.nn.Module) -> None:
            super().__init__()
            self.model = model

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return self.model(x)[0]

    torch.manual_seed(0)
    if name == "smollm2":
        module, x = Prefill(), torch.randint(0, 49152, (1, 1024))
    elif name == "resnet":
        module = FirstResult(transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50"))
        x = torch.randn(8, 3, 224, 224)
    else:
        whisper = transformers.WhisperModel.from_pretrained("openai/whisper-tiny", attn_implementation="eager")
        module, x = FirstResult(whisper.encoder), torch.randn(1, 80, 3000)
    with torch.no_grad():
        right = module.eval()(x).numpy()
    aot.externalize_module_parameters(module, external_scope="model")
    aot.export(module, args=(x,)).save_mlir(folder / "model.mlir")
    aot.save_module_parameters(folder / "model.irpa", module)
    return [x.numpy()], right


def sweep(folder: Path) -> dict[str, Cost]:
    """The cost with each compiler and budget. The last budget is the least that dfx finds, if a share is refused."""
    with np.load(folder / "arrays.npz") as arrays:
        right, inputs = arrays["right"], [arrays[key] for key in arrays.files if key != "right"]
    costs: dict[str, Cost] = {}

    def measure(label: str, *command: object) -> int | None:
        """Returns the least peak, if the budget is refused."""
        module, archive = folder / "model.vmfb", folder / "model.irpa"
        done = subprocess.run([*map(str, command), folder / "model.mlir", *FLAGS, "-o", module], stderr=-1, text=True)
        if least := re.search(r"least peak found .* \(([\d,]+) bytes", done.stderr):
            return int(least[1].replace(",", ""))
        if done.returncode:
            sys.exit(done.stderr)
        result, costs[label] = call(module, "main", inputs, archive if archive.exists() else None, repeats=2)
        ours, theirs = costs[label], costs["iree-compile"]
        print(
            f"  {label:<13} peak {ours.peak / MIB:6.1f} MiB ({ours.peak / theirs.peak:.2f}x), "
            f"total {ours.total / MIB:6.1f} MiB ({ours.total / theirs.total:.2f}x), "
            f"{ours.seconds:5.2f} s ({ours.seconds / theirs.seconds:.2f}x), "
            f"error {np.abs(result - right).max() / np.abs(right).max():.0e}",
            flush=True,
        )
        return None

    measure("iree-compile", tool_path("iree-compile"))
    measure("dfx compile", DFX, "compile")
    for budget in (int(share * costs["iree-compile"].peak) for share in SHARES):
        if least := measure(f"{budget / MIB:.1f} MiB", DFX, "compile", f"--max-peak={budget}"):
            measure("the least", DFX, "compile", f"--max-peak={least}")
            break
    return costs


def plot(sweeps: dict[str, dict[str, Cost]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, costs in sweeps.items():
        theirs = costs["iree-compile"]
        peaks, times = zip(
            *((each.peak / theirs.peak, each.seconds / theirs.seconds) for each in costs.values()), strict=True
        )
        axes.plot(peaks, times, marker="o", label=TITLES[name])
    axes.set(xscale="log", xlabel="Peak, as a ratio to iree-compile's", ylabel="Time, as a ratio to iree-compile's")
    axes.set_xticks([0.05, 0.1, 0.2, 0.5, 1], ["0.05", "0.1", "0.2", "0.5", "1"])
    axes.set_ylim(min(0.6, axes.get_ylim()[0]), max(1.4, axes.get_ylim()[1]))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=120)


def main(folder: str, *names: str) -> None:
    sweeps = {}
    for name in names or TITLES:
        if not Path(folder, name, "arrays.npz").exists():
            export(name, Path(folder, name))
        print(TITLES[name], flush=True)
        sweeps[name] = sweep(Path(folder, name))
    plot(sweeps, Path(folder, "budgets.png"))


if __name__ == "__main__":
    main(*sys.argv[1:])

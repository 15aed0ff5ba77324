"""`dfx opt` against iree-opt, and against itself at ten times the size: `python -m benchmarks.rewrites`."""

from __future__ import annotations

import tempfile
from pathlib import Path

from iree.compiler.tools.binaries import find_tool

from benchmarks import shapes
from benchmarks.measuring import DFX, Cost, measure

RATIOS = [("flat", 33_333), ("tied", 3000), ("loops", 1000), ("cfg", 1000)]
MODELS = ["examples/kv_decode.mlir", "benchmarks/solver_stages40.mlir"]
ROOT = Path(__file__).parents[1]


def write(folder: Path, shape: str, n: int) -> Path:
    path = folder / f"{shape}{n}.mlir"
    path.write_text(shapes.generate(shape, n))
    return path


def ours(path: Path, folder: Path, flag: str = "--refine-usage") -> Cost:
    return measure(DFX, "opt", flag, path, "-o", folder / "dfx.mlir")


def compare(path: Path, folder: Path) -> None:
    peer = (find_tool("iree-opt"), "--iree-stream-refine-usage", path, "-o", folder / "iree.mlir")
    runs = [(ours(path, folder), measure(*peer))]
    runs += [(ours(path, folder), measure(*peer)) for _ in range(4 if runs[0][1].seconds < 5 else 0)]
    dfx, iree = map(min, zip(*runs, strict=True))
    ratios = f"{dfx.seconds / iree.seconds:7.2f} {dfx.megabytes / iree.megabytes:7.2f}"
    print(f"{path.name:28} {dfx.seconds:7.2f} {iree.seconds:7.2f} {ratios}", flush=True)


def grow(shape: str, folder: Path) -> None:
    flag = shapes.FLAGS.get(shape, "--refine-usage")
    paths = [write(folder, shape, n) for n in (1, 3000, 30_000)]
    rounds = [[ours(path, folder, flag) for path in paths] for _ in range(2 if shape in shapes.FLAGS else 5)]
    start, small, large = map(min, zip(*rounds, strict=True))
    growth = (large.seconds - start.seconds) / (small.seconds - start.seconds)
    print(f"{shape:28} {large.seconds:7.2f} {growth:7.1f} {large.megabytes / small.megabytes:7.1f}", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print(f"{'against iree-opt':28} {'dfx s':>7} {'IREE s':>7} {'time':>7} {'memory':>7}")
        for path in (*(write(folder, *ratio) for ratio in RATIOS), *(ROOT / model for model in MODELS)):
            compare(path, folder)
        print(f"\n{'30,000 links against 3,000':28} {'dfx s':>7} {'time':>7} {'memory':>7}")
        for shape in (*shapes.STREAM_SHAPES, *shapes.MEMORY_SHAPES):
            if shape != "nest":  # deeper than anything is read
                grow(shape, folder)


if __name__ == "__main__":
    main()

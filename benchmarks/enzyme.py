"""The three memory rewrites beside Enzyme's own passes: `python -m benchmarks.enzyme PYTHON_WITH_ENZYME`.

Both read, rewrite and print. dfx is timed as a whole process. Enzyme is timed without its start-up, which imports JAX.
"""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import shapes
from benchmarks.measuring import DFX, measure

# The links, Enzyme's pass, and what is left in the output if the work was not done. Its last two passes are quadratic.
PASSES = {
    "scratch": (10_000, "hoist-loop-allocations", r"scf\.for [^{]*\{\s*%\w+ = memref\.alloc"),
    "region": (2000, "hoist-enzyme-regions", r"(?s)enzyme\.fwddiff_region.*memref\.load"),
    "wrappers": (2000, "canonicalize", r": \(memref<4xf32>, memref<4xf32>\) -> \(\)"),
}
_DRIVER = """import pathlib, sys, time
from enzyme_ad.jax.enzyme_call import run_pass_pipeline
start = time.process_time()
pathlib.Path(sys.argv[3]).write_text(run_pass_pipeline([], pathlib.Path(sys.argv[2]).read_text(), sys.argv[1])[1])
print(time.process_time() - start)"""


def compare(python: str, shape: str, folder: Path) -> None:
    links, name, undone = PASSES[shape]
    source, ours, theirs = folder / "in.mlir", folder / "dfx.mlir", folder / "enzyme.mlir"
    source.write_text(shapes.generate(shape, links))

    def one_round() -> tuple[float, float, float]:
        floor = measure(DFX, "opt", source, "-o", ours).seconds
        dfx = measure(DFX, "opt", shapes.FLAGS[shape], source, "-o", ours).seconds
        return floor, dfx, float(subprocess.check_output([python, "-c", _DRIVER, name, source, theirs]))

    rounds = [one_round()]
    rounds += [one_round() for _ in range(2 if rounds[0][2] < 20 else 0)]
    floor, dfx, enzyme = map(min, zip(*rounds, strict=True))
    left = [who for who, path in (("dfx", ours), ("Enzyme", theirs)) if re.search(undone, path.read_text())]
    note = f"  work left undone by {' and '.join(left)}" if left else ""
    print(f"{shape:10} {links:6} {dfx:7.2f} {enzyme:9.2f} {dfx / enzyme:7.2f} {dfx / floor:9.1f}{note}", flush=True)


def main(python: str) -> None:
    print(f"{'':10} {'links':>6} {'dfx s':>7} {'Enzyme s':>9} {'time':>7} {'overhead':>9}")
    with tempfile.TemporaryDirectory() as folder:
        for shape in PASSES:
            compare(python, shape, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])

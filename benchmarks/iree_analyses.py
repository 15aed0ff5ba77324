"""Affinity and timepoints beside iree-opt: `python -m benchmarks.iree_analyses [--ops N] [SHAPE...]`.

Each rewrite runs on programs of a tenth of N ops and of N ops. A figure is the CPU time of the whole process, with
reading and writing, and linear growth is at most 10 times.
"""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.measuring import DFX, measure
from dfx.toolchain._tools import tool_path

IREE_OPT = tool_path("iree-opt")
TENSOR, TIMEPOINT, RESOURCE = "tensor<4xf32>", "!stream.timepoint", "!stream.resource<transient>{%n}"
TOO_STEEP = 20


def device(number: int) -> str:
    return f"#hal.device.promise<@device{number % 4}>"


def on_tensors(ops: int, step: Callable[[int], str]) -> str:
    lines = [
        "util.func public @main(%view: !hal.buffer_view) -> !hal.buffer_view {",
        f"%t0 = hal.tensor.import on({device(0)}) %view : !hal.buffer_view -> {TENSOR}",
        *(f"%t{n + 1} = {step(n)}" for n in range(ops)),
        f"%out = hal.tensor.export on({device(1)}) %t{ops} : {TENSOR} -> !hal.buffer_view",
    ]
    return "\n".join([*lines, "util.return %out : !hal.buffer_view }"])


def sharded(ops: int) -> str:
    """A pipeline over four devices, with a transfer after every 15 dispatches."""

    def step(n: int) -> str:
        if n % 16 == 15:
            return f"flow.tensor.transfer %t{n} : {TENSOR} to {device(n // 16)}"
        return f"flow.dispatch @e::@k(%t{n}) : ({TENSOR}) -> {TENSOR}"

    return on_tensors(ops, step)


def tied(ops: int) -> str:
    return on_tensors(ops, lambda n: f"flow.dispatch @e::@k(%t{n}) : ({TENSOR}) -> %t{n}")


def on_resources(steps: int, step: Callable[[int], str]) -> str:
    """`step(n)` defines `%r{n + 1}` and `%t{n + 1}`."""
    head = f"util.func public @main(%n: index, %t0: {TIMEPOINT}) -> {TIMEPOINT} {{"
    start = [f"%r0 = stream.resource.alloc : {RESOURCE}"]
    return "\n".join([head, *start, *map(step, range(steps)), f"util.return %t{steps} : {TIMEPOINT} }}"])


def execute(results: str, waits: str, resource: str) -> str:
    return f"""{results} = stream.async.execute {waits} with({resource} as %x: {RESOURCE}) -> {RESOURCE} {{
      %y = stream.async.clone %x : {RESOURCE} -> {RESOURCE}
      stream.yield %y : {RESOURCE} }} => {TIMEPOINT}"""


def awaits(ops: int) -> str:
    """The host waits for each region before it starts the next."""

    def step(n: int) -> str:
        wait = f"%w{n} = stream.timepoint.await %t{n} => %r{n} : {RESOURCE}"
        return f"{wait}\n{execute(f'%r{n + 1}, %t{n + 1}', '', f'%w{n}')}"

    return on_resources(ops // 4, step)


def joins(ops: int) -> str:
    """Each region waits for the one before it, and needlessly for the one halfway back."""

    def step(n: int) -> str:
        join = f"%j{n} = stream.timepoint.join max(%t{n // 2}, %t{n}) => {TIMEPOINT}"
        return f"{join}\n{execute(f'%r{n + 1}, %t{n + 1}', f'await(%j{n}) =>', f'%r{n}')}"

    return on_resources(ops // 4, step)


SHAPES = {
    "sharded": (sharded, "annotate-affinities"),
    "tied": (tied, "annotate-affinities"),
    "awaits": (awaits, "elide-timepoints"),
    "joins": (joins, "elide-timepoints"),
}


def iree_result(name: str, source: Path, limit: int) -> str:
    """It writes nothing if it gives up, crashes or is stopped."""
    output = source.with_suffix(".out")
    output.unlink(missing_ok=True)
    limited = ("sh", "-c", f'ulimit -t {limit}; exec "$@" 2>/dev/null', "sh")
    cost = measure(*limited, IREE_OPT, f"--iree-stream-{name}", source, "-o", output, successes=tuple(range(-31, 2)))
    if output.exists() and output.stat().st_size:
        return f"{cost.seconds:.2f} s"
    return f"over {limit} s" if cost.seconds > limit - 1 else f"fails after {cost.seconds:.2f} s"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--ops", type=int, default=100_000)
    parser.add_argument("--limit", type=int, default=60, help="the seconds after which iree-opt is stopped")
    args = parser.parse_args()
    if unknown := set(args.shapes) - set(SHAPES):
        parser.error(f"there is no shape {', '.join(sorted(unknown))}")
    steepest = 0.0
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "input.mlir")
        for shape in args.shapes or SHAPES:
            (generate, name), times = SHAPES[shape], []
            for ops in (args.ops // 10, args.ops):
                source.write_text(generate(ops))
                times.append(measure(DFX, "opt", f"--{name}", source).seconds)
                theirs = iree_result(name, source, args.limit)
                print(f"{shape:9}{ops:8} ops   dfx {times[-1]:6.2f} s   iree-opt {theirs}", flush=True)
            steepest = max(steepest, times[1] / times[0])
    return int(steepest > TOO_STEEP)


if __name__ == "__main__":
    raise SystemExit(main())

"""The peak and the copies of one call with IREE and with dfx, beside XLA's peak and the bound of live bytes.

The figures of the first two are those of `dfx memory`. XLA's are its CPU compiler's scratch and results, less the
donated arguments that hold results. The bound is the most bytes in live tensors at one step of dfx's program.
"""

from __future__ import annotations

import sys
from statistics import geometric_mean

import jax
import numpy as np

import dfx.device
from benchmarks import more_networks, networks

COLUMNS = ("IREE", "dfx", "XLA", "bound", "IREE copies", "dfx copies")


def figures(build) -> list[int | None]:
    function, arguments, donated = build(np.random.default_rng(0))
    lowered = jax.jit(function, keep_unused=True, donate_argnums=donated).lower(*arguments)
    theirs, ours = (dfx.device.memory(lowered, compiler=compiler)["@main"] for compiler in ("iree", "dfx"))
    xla = lowered.compile().memory_analysis()
    xla_peak = xla.temp_size_in_bytes + xla.output_size_in_bytes - xla.alias_size_in_bytes
    bound = max(step.in_use.number for step in ours.steps)
    return [theirs.peak_bytes, ours.peak_bytes, xla_peak, bound, theirs.copied_bytes, ours.copied_bytes]


def _kibibytes(size: int | None) -> str:
    return "unknown" if size is None else f"{size / 1024:,.0f}"


def main(*names: str) -> None:
    print(f"{'KiB':22}" + "".join(f"{column:>12}" for column in COLUMNS))
    for corpus in (networks, more_networks):
        rows = []
        for build in (each for each in corpus.PROGRAMS if not names or each.__name__ in names):
            rows.append(figures(build))
            print(f"{build.__name__:22}" + "".join(f"{_kibibytes(size):>12}" for size in rows[-1]), flush=True)
        if rows:
            peaks = [geometric_mean(max(row[column], 1) / row[0] for row in rows) for column in range(4)]
            known = [row for row in rows if None not in row]
            copies = [sum(row[column] for row in known) / max(sum(row[4] for row in known), 1) for column in (4, 5)]
            print(f"{'against IREE':22}" + "".join(f"{ratio:11.2f}x" for ratio in (*peaks, *copies)))


if __name__ == "__main__":
    main(*sys.argv[1:])

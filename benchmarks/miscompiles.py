"""How often each compiler goes wrong on generated programs.

    python -m benchmarks.miscompiles dfx|iree [vmvx|llvm-cpu|vulkan] FIRST END
    python -m benchmarks.miscompiles show [vmvx|llvm-cpu|vulkan] SEED

The first prints each seed that fails, and then the counts for each driver. The second prints a program, with its flags
in a comment. The target is vmvx unless one is named. Seeds from 300000 on give the programs of `wide_programs`.
"""

from __future__ import annotations

import re
import shlex
import sys
from collections import Counter, defaultdict

from tests.oracles.trials import TARGETS, by_dfx, by_iree, merged, program_of, trials_by_driver
from tests.oracles.wide_programs import WIDE

COMPILERS = {"dfx": by_dfx, "iree": by_iree}


def count(compiler: str, target: str, seeds: range) -> None:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for seed, faults in trials_by_driver(seeds, COMPILERS[compiler], target):
        for driver, fault in faults.items():
            if fault:
                print(f"{seed} on {driver}, {fault}", flush=True)
            counts[driver][re.sub(r"( \d+)? (of|after) call \d+|:.*", "", fault or "right")] += 1
    for driver, outcomes in counts.items():
        print(f"{driver}: {len(seeds) - outcomes['right']} of {len(seeds)} fail")
        for outcome, number in outcomes.most_common():
            print(f"{number:6} {outcome}")


def show(target: str, seed: int) -> None:
    program = program_of(seed)
    print("// flags:", shlex.join(merged(TARGETS[target][0], program.flags)))
    if seed >= WIDE:
        print("// features:", ", ".join(sorted(program.features)))
        print("// calls:", *(f"{call.function.name}{call.controls}" for call in program.calls()))
    print(program.text)


def main(command: str = "", *arguments: str) -> None:
    target, *numbers = arguments if arguments and arguments[0] in TARGETS else ("vmvx", *arguments)
    if command == "show" and len(numbers) == 1:
        show(target, int(numbers[0]))
    elif command in COMPILERS and len(numbers) == 2:
        count(command, target, range(*map(int, numbers)))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Whole-process CPU time and peak memory."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

DFX = Path(sys.executable).with_name("dfx")
# A child's peak memory starts at its parent's, so a small process does the measuring.
_STOPWATCH = """import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(*command: object, successes: tuple[int, ...] = (0,)) -> Cost:
    words = [str(word) for word in command]
    output = subprocess.run([sys.executable, "-S", "-c", _STOPWATCH, *words], stdout=subprocess.PIPE, check=True)
    status, seconds, megabytes = output.stdout.split()
    if int(status) not in successes:
        sys.exit(f"{' '.join(words)} failed")
    return Cost(float(seconds), float(megabytes))

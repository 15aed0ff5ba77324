"""Guards against the ways in which MLIR crashes, hangs or races when it is driven from Python.

| Module | Guards against |
| --- | --- |
| `threads` | Recursion that overflows the stack, two threads in one context, and a fork while a lock is held |
| `trial` | Crashes that nothing can foresee, by running the step in a child process first |
| `nesting` | Text that is nested more deeply than any stack holds |
| `disguise` | Symbol lookups that fail, or crash, inside an op of an unknown dialect |
"""

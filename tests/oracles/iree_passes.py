"""IREE's own passes, run in this process."""

from iree.compiler import ir, passmanager


def run_passes(text, passes):
    with ir.Context() as context:
        context.enable_multithreading(False)
        module = ir.Module.parse(text)
        passmanager.PassManager.parse(f"builtin.module({passes})").run(module.operation)
        return str(module)

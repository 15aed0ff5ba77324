"""MODULE: call @poke with a wait fence that is signalled only after the call has returned."""

import os
import sys
from pathlib import Path

import iree.runtime as rt
import numpy as np

config = rt.Config("local-task")
context = rt.SystemContext(config=config)
context.add_vm_module(module := rt.VmModule.copy_buffer(context.instance, Path(sys.argv[1]).read_bytes()))
row = rt.asdevicearray(config.device, np.ones((1, 4), np.float32))
ready, done = (rt.HalFence.create_at(config.device.create_semaphore(0), 1) for _ in range(2))
arguments = rt.VmVariantList(3)
for each in (row._buffer_view, ready, done):
    arguments.push_ref(each)
context.vm_context.invoke(module.lookup_function("poke"), arguments, rt.VmVariantList(0))
print("returned", flush=True)
ready.signal()
os._exit(0)

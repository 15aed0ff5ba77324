"""MODULE: call @save and then @poke on the threaded driver, and fail if @save ever sees what @poke wrote."""

import os
import sys
from pathlib import Path

import iree.runtime as rt
import numpy as np

config, data, wrong = rt.Config("local-task"), Path(sys.argv[1]).read_bytes(), 0
for _ in range(10):
    context = rt.SystemContext(config=config)
    context.add_vm_module(rt.VmModule.copy_buffer(context.instance, data))
    module, row = context.modules.module, rt.asdevicearray(config.device, np.full((1, 512), 5, np.float32))
    module.save()
    module.poke(row)
    wrong += bool((module.read().to_host()[:512] != 512).any())
print(f"wrong in {wrong} of 10", file=sys.stderr, flush=True)
os._exit(bool(wrong))

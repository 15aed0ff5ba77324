"""MODULE buffer|mapped: run @main with the parameter m::w taken from an array, or from a mapped file."""

import json
import os
import struct
import sys
from pathlib import Path

import iree.runtime as rt
import numpy as np

module, how = sys.argv[1:]
room = np.zeros(64, np.int32)
weights = room[-room.ctypes.data % 64 // 4 :][:16]
weights[:] = 1
index = rt.ParameterIndex()
if how == "buffer":
    index.add_buffer("w", weights)
else:
    header = json.dumps({"w": {"dtype": "I32", "shape": [4, 4], "data_offsets": [0, 64]}}).encode().ljust(120)
    with open(path := f"{module}.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(header)) + header + weights.tobytes())
    index.load(path)
config = rt.Config("local-sync")
vm = config.vm_instance
parts = rt.create_io_parameters_module(vm, index.create_provider(scope="m")), rt.create_hal_module(vm, config.device)
loaded = rt.load_vm_modules(*parts, rt.VmModule.copy_buffer(vm, Path(module).read_bytes()), config=config)
print(f"result {loaded[-1].main(np.ones((4, 4), np.int32)).to_host()}, weights {weights[:3]}", flush=True)
os._exit(0)

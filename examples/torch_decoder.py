"""A decoder's step for a batch of any size. Run it, with iree-turbine installed, to write torch_decoder.mlir."""

import re
from pathlib import Path

import torch
from iree.turbine import aot

LENGTH, WIDTH = 1024, 64


class Step(torch.nn.Module):
    def forward(self, weight, cache, x):
        cache[:, -1:] = x @ weight
        return x + torch.softmax(x @ cache.transpose(1, 2), -1) @ cache


if __name__ == "__main__":
    batch = {0: torch.export.Dim("batch")}
    arguments = torch.zeros(WIDTH, WIDTH), torch.zeros(2, LENGTH, WIDTH), torch.zeros(2, 1, WIDTH)
    exported = aot.export(Step(), args=arguments, dynamic_shapes=(None, batch, batch))
    text = exported.mlir_module.get_asm(enable_debug_info=True)
    Path(__file__).with_suffix(".mlir").write_text(re.sub(r'"/[^"]*/(?=site-packages|[^/"]*")', '"', text))

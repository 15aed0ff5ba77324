"""Export SmolLM2-135M-Instruct: `python smollm2.py [TOKENS]` writes model.mlir and model.irpa in the working folder.

It needs torch, transformers and iree-turbine, and downloads the model.
"""

import sys
from pathlib import Path

import torch
from iree.turbine import aot
from transformers import AutoModelForCausalLM

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Prefill(torch.nn.Module):
    def __init__(self):
        super().__init__()
        model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32, use_cache=False)
        self.model, self.lm_head = model.model, model.lm_head

    def forward(self, tokens):
        # IREE cannot compile the mask that transformers would make, so pass one with four dimensions.
        positions = torch.arange(tokens.shape[1])
        mask = torch.where(positions <= positions[:, None], 0.0, -1e9)[None, None]
        hidden = self.model(tokens, attention_mask=mask).last_hidden_state
        return self.lm_head(hidden[:, -1:])


def export(module, tokens):
    aot.externalize_module_parameters(module, external_scope="model")
    exported = aot.export(module, args=(tokens,))
    # Without debug information, dfx can only cite lines of model.mlir.
    Path("model.mlir").write_text(exported.mlir_module.get_asm(enable_debug_info=True))
    aot.save_module_parameters("model.irpa", module)


if __name__ == "__main__":
    length = int(sys.argv[1]) if sys.argv[1:] else 1024
    export(Prefill().eval(), torch.zeros(1, length, dtype=torch.int64))
    print("Wrote model.mlir and model.irpa.")

"""One fine-tuning step with both compilers, against torch: `python -m benchmarks.fine_tune FOLDER`.

The model is SmolLM2-135M-Instruct with its pretrained weights, cut to two layers. The step is the first of Adam, and
updates the weights and both moments in place. The embedding stays frozen, as IREE cannot compile its gradient. This
needs torch, transformers and iree-turbine, and downloads the model, so `make bench` leaves it out.
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import iree.runtime as runtime
import numpy as np
import torch
from iree.turbine import aot
from torch.fx.experimental.proxy_tensor import make_fx
from transformers import AutoModelForCausalLM

from benchmarks.measuring import DFX
from dfx.toolchain._tools import tool_path
from tests.pipeline.models import LOCAL_CPU

_SEQUENCES, _TOKENS = 2, 256
_PARTS = ("weights", "first moments", "second moments")


def traced_step() -> tuple[torch.nn.Module, list[torch.Tensor]]:
    """The step as a graph, and its arguments: the tokens, the embedding, and then each of `_PARTS`."""
    model = AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        num_hidden_layers=2,
        attn_implementation="eager",
        dtype=torch.float32,
        use_cache=False,
    )
    trained = {name: each.detach() for name, each in model.named_parameters()}
    frozen = {"model.embed_tokens.weight": trained.pop("model.embed_tokens.weight")}
    count = len(trained)

    def loss_of(weights, embedding, tokens):
        mask = torch.full((1, 1, _TOKENS, _TOKENS), -1e9).triu(1)  # transformers' own uses an op that IREE lacks
        given = dict(zip([*frozen, *trained], [embedding, *weights], strict=True))
        logits = torch.func.functional_call(model, given, (tokens,), {"attention_mask": mask}).logits
        return -logits[:, :-1].log_softmax(-1).gather(-1, tokens[:, 1:, None]).mean()

    def step(tokens, embedding, *state):
        gradients, loss = torch.func.grad_and_value(loss_of)(state[:count], embedding, tokens)
        for index, gradient in enumerate(gradients):
            weight, first, second = state[index::count]
            first.copy_(0.9 * first + 0.1 * gradient)
            second.copy_(0.999 * second + 0.001 * gradient * gradient)
            weight.copy_(weight - 1e-4 * first / (second.sqrt() + 1e-8))
        return loss

    tokens = torch.from_numpy(np.random.default_rng(0).integers(1000, 9000, (_SEQUENCES, _TOKENS)))
    moments = [torch.zeros_like(each) for each in 2 * [*trained.values()]]
    arguments = [tokens, *frozen.values(), *trained.values(), *moments]
    return make_fx(step)(*(each.clone() for each in arguments)), arguments


def call(module: Path, arguments: list[torch.Tensor]) -> tuple[float, list[np.ndarray]]:
    """The loss, and what the arguments hold afterwards."""
    instance, device = runtime.VmInstance(), runtime.get_driver("local-sync").create_default_device()
    program = runtime.VmModule.mmap(instance, str(module))
    context = runtime.VmContext(instance, modules=[runtime.create_hal_module(instance, device), program])
    given = [runtime.asdevicearray(device, each.numpy()) for each in arguments]
    loss = runtime.FunctionInvoker(context, device, program.lookup_function("main"))(*given)
    return float(loss.to_host()), [np.array(each.to_host()) for each in given]


def main(folder: str) -> None:
    step, arguments = traced_step()
    Path(folder).mkdir(parents=True, exist_ok=True)
    model = Path(folder, "fine_tune.mlirbc")
    exported = torch.export.export(step, tuple(each.clone() for each in arguments))
    decompositions = torch.export.default_decompositions()
    # IREE lacks `empty_permuted`, which the first would give, and `squeeze.dims`.
    del decompositions[torch.ops.aten.empty_like.default]
    decompositions[torch.ops.aten.squeeze.dims] = lambda x, dims: x.reshape(np.delete(x.shape, dims).tolist())
    aot.export(exported.run_decompositions(decompositions)).save_mlir(model)
    expected = [each.clone() for each in arguments]
    print(f"torch: loss {float(step(*expected)):.5f}")
    for name, *command in (("iree-compile", tool_path("iree-compile")), ("dfx compile", DFX, "compile")):
        module = model.with_suffix(".vmfb")
        subprocess.run([*command, model, *LOCAL_CPU, "-o", module], check=True)
        loss, found = call(module, arguments)
        pairs = zip(found[2:], (each.numpy() for each in expected[2:]), strict=True)
        errors = np.reshape([np.abs(a - b).max() / np.abs(b).max() for a, b in pairs], (len(_PARTS), -1))
        worst = ", ".join(f"{part} {error:.2g}" for part, error in zip(_PARTS, errors.max(1), strict=True))
        print(f"{name}: loss {loss:.5f}; greatest error over a tensor's largest value: {worst}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

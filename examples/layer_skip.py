"""A network that can skip each of its layers. Run it, with JAX installed, to write layer_skip.mlir beside it."""

from pathlib import Path

import jax
import jax.numpy as jnp

LAYERS = 3


def layer(x, weights):
    return x + jnp.tanh(x @ weights)


def network(x, enabled, weights):
    for index in range(LAYERS):
        x = jax.lax.cond(enabled[index] > 0, layer, lambda x, _: x, x, weights[index])
    return x


if __name__ == "__main__":
    jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")  # cite files without their folders
    weights = [jnp.zeros((8, 8))] * LAYERS
    lowered = jax.jit(network).lower(jnp.zeros((4, 8)), jnp.zeros(LAYERS, jnp.int32), weights)
    Path(__file__).with_suffix(".mlir").write_text(lowered.as_text(debug_info=True))

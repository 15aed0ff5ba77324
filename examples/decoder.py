"""A small decoder with a key-value cache. Run it, with JAX installed, to write decoder.mlir beside it."""

from pathlib import Path

import jax
import jax.numpy as jnp

LAYERS, LENGTH, WIDTH = 2, 1024, 64


def step(weights, caches, x, position):
    updated = []
    for weight, cache in zip(weights, caches, strict=True):
        cache = jax.lax.dynamic_update_slice(cache, x @ weight, (position, 0))
        x = x + jax.nn.softmax(x @ cache.T) @ cache
        updated.append(cache)
    return updated, x


def generate(weights, caches, x):
    return jax.lax.fori_loop(0, 16, lambda position, state: step(weights, *state, position), (caches, x))


if __name__ == "__main__":
    jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")  # cite files without their folders
    weights, caches = [jnp.zeros((WIDTH, WIDTH))] * LAYERS, [jnp.zeros((LENGTH, WIDTH))] * LAYERS
    lowered = jax.jit(generate, donate_argnums=1).lower(weights, caches, jnp.zeros((1, WIDTH)))
    Path(__file__).with_suffix(".mlir").write_text(lowered.as_text(debug_info=True))

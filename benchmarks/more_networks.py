"""Networks that the memory plan was not designed on. Each gives `(function, arguments, donated argument numbers)`."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.networks import HEADS, block, conv, kernel, layer_weights, norm, rand, weight


def _attend(weights, x, keys, values, position):
    wq, _, _, wo, up, down = weights
    scores = jnp.einsum("qhd,khd->hqk", (norm(x) @ wq).reshape(1, HEADS, -1), keys) * 0.2
    scores = jnp.where(jnp.arange(len(keys)) <= position, scores, -1e9)
    x = x + jnp.einsum("hqk,khd->qhd", jax.nn.softmax(scores), values).reshape(1, -1) @ wo
    return x + jax.nn.gelu(norm(x) @ up) @ down


def _written(cache, x, projection, position):
    return lax.dynamic_update_slice(cache, (norm(x) @ projection).reshape(1, HEADS, -1), (position, 0, 0))


def stacked_cache(rng):
    def step(layers, keys, values, x, position):
        for index, weights in enumerate(layers):
            k, v = _written(keys[index], x, weights[1], position), _written(values[index], x, weights[2], position)
            x = _attend(weights, x, k, v, position)
            keys, values = keys.at[index].set(k), values.at[index].set(v)
        return keys, values, x

    caches = [rand(rng, 3, 256, HEADS, 16) for _ in "kv"]
    return step, ([layer_weights(rng, 64) for _ in range(3)], *caches, rand(rng, 1, 64), np.int32(9)), (1, 2)


def scanned_cache(rng):
    def step(stacked, keys, values, x, position):
        def layer(x, inputs):
            weights, k, v = inputs
            k, v = _written(k, x, weights[1], position), _written(v, x, weights[2], position)
            return _attend(weights, x, k, v, position), (k, v)

        x, (keys, values) = lax.scan(layer, x, (stacked, keys, values))
        return keys, values, x

    caches = [rand(rng, 4, 256, HEADS, 16) for _ in "kv"]
    return step, (layer_weights(rng, 64, 4), *caches, rand(rng, 1, 64), np.int32(9)), (1, 2)


def _mlp_loss(layers, x, y):
    for w, b in layers:
        x = jnp.tanh(x @ w + b)
    return jnp.mean((x - y) ** 2)


def _mlp(rng):
    return [(weight(rng, 128, 128), rand(rng, 128)) for _ in range(4)]


def momentum_donated(rng):
    def step(layers, velocity, x, y):
        velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, jax.grad(_mlp_loss)(layers, x, y))
        return jax.tree.map(lambda p, v: p - 0.01 * v, layers, velocity), velocity

    return step, (_mlp(rng), _mlp(rng), rand(rng, 64, 128), rand(rng, 64, 128)), (0, 1)


def training_loop(rng):
    def run(layers, xs, ys):
        def step(layers, batch):
            value, grads = jax.value_and_grad(_mlp_loss)(layers, *batch)
            return jax.tree.map(lambda p, g: p - 0.01 * g, layers, grads), value

        return lax.scan(step, layers, (xs, ys))

    return run, (_mlp(rng), rand(rng, 6, 32, 128), rand(rng, 6, 32, 128)), (0,)


def rematerialized(rng):
    def loss(layers, x):
        for weights in layers:
            x = jax.checkpoint(block)(x, weights)
        return jnp.mean(x * x)

    return jax.grad(loss), ([layer_weights(rng, 32) for _ in range(3)], rand(rng, 128, 32)), ()


def densenet(rng):
    def run(kernels, x):
        for each in kernels:
            x = jnp.concatenate([x, jax.nn.relu(conv(x, each))], -1)
        return x.mean((1, 2))

    return run, ([kernel(rng, 8 * (n + 1), 8) for n in range(5)], rand(rng, 1, 32, 32, 8)), ()


def heat_equation(rng):
    def step(_, u):
        middle = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        return u.at[1:-1, 1:-1].set(middle)

    return lambda u: lax.fori_loop(0, 10, step, u), (rand(rng, 128, 128),), ()


def power_iteration(rng):
    def run(a, v):
        return lax.fori_loop(0, 12, lambda _, v: jnp.tanh(a @ v), v)

    return run, (weight(rng, 128, 128), rand(rng, 128, 256)), ()


def conjugate_gradient(rng):
    def run(a, b):
        def step(_, state):
            x, r, p = state
            q = a.T @ (a @ p) + p
            alpha = (r * r).sum() / (p * q).sum()
            following = r - alpha * q
            return x + alpha * p, following, following + (following * following).sum() / (r * r).sum() * p

        return lax.fori_loop(0, 8, step, (0 * b, b, b))[0]

    return run, (weight(rng, 256, 256), rand(rng, 256, 32)), ()


def sliding_window(rng):
    def step(window, w, x):
        window = jnp.concatenate([window[1:], jnp.tanh(x @ w)])
        return window, jax.nn.softmax(window @ x[0]) @ window

    return step, (rand(rng, 512, 128), weight(rng, 128, 128), rand(rng, 1, 128)), (0,)


def embedding_update(rng):
    def step(table, rows, gradient):
        return table.at[rows].add(-0.1 * gradient * table[rows])

    return step, (rand(rng, 2048, 64), np.arange(0, 64, 2, dtype=np.int32), rand(rng, 32, 64)), (0,)


def guarded_cache(rng):
    def step(cache, w, x, position):
        row = jnp.tanh(x @ w)
        cache = lax.cond(position < 256, lambda: lax.dynamic_update_slice(cache, row, (position, 0)), lambda: cache)
        return cache, cache @ row[0]

    return step, (rand(rng, 256, 128), weight(rng, 128, 128), rand(rng, 1, 128), np.int32(7)), (0,)


PROGRAMS = (
    stacked_cache,
    scanned_cache,
    momentum_donated,
    training_loop,
    rematerialized,
    densenet,
    heat_equation,
    power_iteration,
    conjugate_gradient,
    sliding_window,
    embedding_update,
    guarded_cache,
)

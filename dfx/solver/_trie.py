"""An immutable hash trie, through which the states at neighbouring program points share most of their memory.

A node is a small dict or a tuple of nodes. Changing one key copies only the way to it, and comparing or merging two
tries skips every node that they share. pyrsistent shares memory too, but its unions and comparisons visit every key,
which makes each merge of control flow cost as much as the whole state.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from itertools import chain
from operator import is_
from typing import Any

Leaf = dict[Any, Any]
Trie = Leaf | tuple[Any, ...]

EMPTY: Leaf = {}
_BITS = 4
_LARGEST_LEAF = 32
_DEEPEST = 12


def _branch(key: Hashable, depth: int) -> int:
    # The low bits of an object's hash vary little, and multiplying spreads the others over all.
    return (hash(key) * 0x9E3779B97F4A7C15 >> 60 - _BITS * depth) & (1 << _BITS) - 1


def _children(node: Trie, depth: int) -> tuple[Trie, ...]:
    if isinstance(node, tuple):
        return node
    leaves: list[Leaf] = [{} for _ in range(1 << _BITS)]
    for key, value in node.items():
        leaves[_branch(key, depth)][key] = value
    return tuple(leaves)


def balanced(leaf: Leaf, depth: int = 0) -> Trie:
    if len(leaf) <= _LARGEST_LEAF or depth == _DEEPEST:
        return leaf
    return tuple(balanced(child, depth + 1) for child in _children(leaf, depth))  # type: ignore[arg-type]


def get(node: Trie, key: Hashable, default: Any) -> Any:
    depth = 0
    while isinstance(node, tuple):
        node, depth = node[_branch(key, depth)], depth + 1
    return node.get(key, default)


def update(node: Trie, changes: Leaf, default: Any, depth: int = 0) -> Trie:
    """With each key of `changes` set to its value. A key whose value is `default` is not stored."""
    if isinstance(node, tuple):
        children = list(node)
        for key, value in changes.items():
            branch = _branch(key, depth)
            children[branch] = update(children[branch], {key: value}, default, depth + 1)
        return _joined(children, node, node)
    leaf = node
    for key, value in changes.items():
        if (old := node.get(key, default)) is not value and old != value:
            leaf = dict(node) if leaf is node else leaf
            if value is default or value == default:
                del leaf[key]
            else:
                leaf[key] = value
    return node if leaf is node else balanced(leaf, depth)


def merge(a: Trie, b: Trie, merge_leaves: Callable[[Leaf, Leaf], Leaf], depth: int = 0) -> Trie:
    """`merge_leaves` must give a leaf back as it is when it is merged with itself."""
    if a is b:
        return a
    if isinstance(a, dict) and isinstance(b, dict):
        leaf = merge_leaves(a, b)
        return leaf if leaf is a or leaf is b else balanced(leaf, depth)
    pairs = zip(_children(a, depth), _children(b, depth), strict=True)
    return _joined([x if x is y else merge(x, y, merge_leaves, depth + 1) for x, y in pairs], a, b)


def _joined(children: list[Trie], *earlier: Trie) -> Trie:
    """The node with these children: one of the `earlier` ones if it can be, so that they go on sharing it."""
    for node in earlier:
        if isinstance(node, tuple) and all(map(is_, children, node)):
            return node
    return tuple(children) if any(children) else EMPTY


def equal(a: Trie, b: Trie, depth: int = 0) -> bool:
    if a is b or (isinstance(a, dict) and isinstance(b, dict)):
        return a is b or a == b
    pairs = zip(_children(a, depth), _children(b, depth), strict=True)
    return all(x is y or equal(x, y, depth + 1) for x, y in pairs)


def differences(a: Trie, b: Trie) -> list[Any]:
    """The keys that only one has, or that have different values."""
    found: list[Any] = []

    def compare(x: Leaf, y: Leaf) -> Leaf:
        found.extend(
            key for key in {**x, **y} if key not in x or key not in y or not (x[key] is y[key] or x[key] == y[key])
        )
        return x

    merge(a, b, compare)
    return found


def keys(node: Trie) -> Iterator[Any]:
    return iter(node) if isinstance(node, dict) else chain.from_iterable(leaves(node))


def leaves(node: Trie) -> Iterator[Leaf]:
    if isinstance(node, dict):
        yield node
    else:
        for child in node:
            yield from leaves(child)

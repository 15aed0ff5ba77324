"""Reachability over a list of edges."""

from __future__ import annotations

from collections.abc import Iterable

from dfx.dialects import Node
from dfx.graphs import reachable


def reached(starts: Iterable[Node], edges: Iterable[tuple[Node, Node]]) -> dict[Node, Node | None]:
    """Each node with the one that it was reached from."""
    successors: dict[Node, list[Node]] = {}
    for source, target in edges:
        successors.setdefault(source, []).append(target)
    return reachable(starts, lambda node: successors.get(node, ()))

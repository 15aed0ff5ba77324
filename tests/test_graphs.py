import random

import networkx
import pytest

from dfx.graphs import components, reachable, shortest_path, weak_topological_order


@pytest.mark.parametrize("seed", range(200))
def test_agrees_with_networkx(seed):
    graph = networkx.gnm_random_graph(12, random.Random(seed).randrange(30), seed, directed=True)
    graph.add_edge(seed % 12, seed % 7)
    found = components(graph, graph.successors)
    assert {frozenset(nodes) for nodes, _ in found} == set(
        map(frozenset, networkx.strongly_connected_components(graph))
    )
    assert all(is_cycle == (len(nodes) > 1 or graph.has_edge(nodes[0], nodes[0])) for nodes, is_cycle in found)
    assert set(reachable([0], graph.successors)) == {0, *networkx.descendants(graph, 0)}
    path = shortest_path(0, graph.successors, lambda node: node == 11)
    assert (path and len(path) - 1) == networkx.single_source_shortest_path_length(graph, 0).get(11)

    order, ends = weak_topological_order(graph, graph.successors)
    assert sorted(order) == sorted(graph)
    for source, target in graph.edges:
        assert order.index(source) < order.index(target) or order.index(source) <= ends[target]
    for head, end in ends.items():
        assert networkx.is_strongly_connected(graph.subgraph(order[order.index(head) : end + 1]))


def test_a_deep_nest_needs_no_recursion():
    depth = 20_000
    order, ends = weak_topological_order(
        [0], lambda n: [n + 1, 2 * depth - 1 - n] if n >= depth and n < 2 * depth else [n + 1] * (n < depth)
    )
    assert order == list(range(2 * depth + 1))
    assert ends == {head: 2 * depth - 1 - head for head in range(depth)}


def test_a_deep_nest_with_an_entry_into_each_level_is_ordered():
    """Looking at each entry again at every level around it would take minutes."""
    depth = 30_000
    successors = {n: [n + 1, n - 1] for n in range(1, depth)} | {depth: [depth - 1]}
    successors |= {0: [1, *range(-depth, 0)]} | {-n: [n] for n in range(1, depth + 1)}
    order, ends = weak_topological_order([0], successors.__getitem__)
    assert order[-depth:] == list(range(1, depth + 1))
    assert ends[2] == 2 * depth

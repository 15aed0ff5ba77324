"""Random dependency graphs over four bits, and their answer by the slowest method there is."""

from typing import NamedTuple

from hypothesis import strategies as st

FULL = 15


class Link(NamedTuple):
    source: int
    mask: int
    shift: int
    standing: bool
    required: bool

    def transfer(self, bits):
        return ((bits & self.mask) << self.shift) & FULL


class Node(NamedTuple):
    seed: int
    known: int
    links: list


@st.composite
def graphs(draw):
    size = draw(st.integers(1, 12))
    bits = st.integers(0, FULL)
    link = st.builds(Link, st.integers(0, size - 1), bits, st.integers(0, 1), st.booleans(), st.booleans())
    node = st.builds(Node, st.sampled_from([0, 0, 1, 2, 4, 9]), st.just(FULL) | bits, st.lists(link, max_size=3))
    return [draw(node) for _ in range(size)]


def solve(graph):
    values = [0] * len(graph)
    while True:
        before = list(values)
        for number, node in enumerate(graph):
            found = node.seed
            for link in node.links:
                other = before[link.source]
                found |= FULL if link.required and other == FULL else link.transfer(other)
            values[number] = found & node.known
        if values == before:
            return values

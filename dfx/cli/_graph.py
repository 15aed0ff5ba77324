"""`dfx graph`: write a program's flows, calls or control flow, or an analysis's dependencies, as DOT or GraphML."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator, Mapping
from typing import Any

from dfx._errors import Location, OutputError, blamed
from dfx._files import STANDARD_STREAM, replacing
from dfx.cli._inputs import add_input_arguments, load_facts
from dfx.cli._progress import progress
from dfx.cli._registry import Registry
from dfx.cli._table import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument("--of", required=True, choices=("flows", "calls", "control", "dependencies"))
    parser.add_argument("--analysis", action="append", default=[], metavar="NAME", help="whose dependencies")
    parser.add_argument("-o", dest="output", default="-", metavar="OUT", help="OUT.dot or OUT.graphml; by default DOT")


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    args = parser.parse_intermixed_args(arguments)
    if bool(args.analysis) != (args.of == "dependencies"):
        parser.error("--of=dependencies needs --analysis NAME, and no other graph takes it")
    if args.output != STANDARD_STREAM and not args.output.lower().endswith((".dot", ".gv", ".graphml")):
        parser.error("the output's name must end in .dot or .graphml")
    return args


def run(args: argparse.Namespace) -> int:
    import networkx as nx

    if all(map(os.path.isfile, (args.file, args.output))) and os.path.samefile(args.file, args.output):
        raise OutputError("the graph would replace the program", Location(args.output))
    registry = Registry(args.plugin)
    kinds = list(map(registry.analysis, args.analysis))
    facts = load_facts(args, registry)
    with progress("making the graph"), blamed(" or ".join(kind.__name__ for kind in kinds) or "dfx graph"):
        for kind in kinds:
            kind.precondition(facts.program)
        found = facts.graph(args.of, *kinds)
    # A file knows nodes and edges by numbers, which GraphML wants to be unique.
    numbers = {node: number for number, node in enumerate(found)}
    graph = nx.MultiDiGraph()
    graph.add_nodes_from((numbers[node], attributes) for node, attributes in found.nodes(data=True))
    for number, (source, target, attributes) in enumerate(found.edges(data=True)):
        graph.add_edge(numbers[source], numbers[target], f"e{number}", **attributes)
    for *_, attributes in (*graph.nodes(data=True), *graph.edges(data=True)):
        for name, value in attributes.items():
            if isinstance(value, str):  # XML cannot hold control characters
                attributes[name] = "\n".join(map(printable, value.split("\n")))
    with replacing(args.output) as file:
        if args.output.lower().endswith(".graphml"):
            nx.write_graphml(graph, file)
        else:
            file.writelines(f"{line}\n".encode() for line in _dot(graph, args.of))
    return 0


def _dot(graph: Any, name: str) -> Iterator[str]:
    """networkx writes DOT only through pydot or pygraphviz, which would be one more dependency for these lines."""
    yield f"digraph {name} {{"
    yield "  node [shape=box];"
    for node, attributes in graph.nodes(data=True):
        yield f"  {node} [{_attributes(attributes)}];"
    for source, target, attributes in graph.edges(data=True):
        yield f"  {source} -> {target} [{_attributes(attributes)}];"
    yield "}"


def _attributes(attributes: Mapping[str, object]) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
    return ", ".join(f'{name}="{str(value).translate(escapes)}"' for name, value in attributes.items())

"""`dfx graph`, and the same graphs in Python."""

from pathlib import Path

import networkx as nx
import pytest

import dfx
from analyses.ranges import IntegerRange
from dfx.cli import main
from dfx.solver import Boolean
from tests.dense.test_dense import Live

PROGRAM = r"""
func.func private @"odd \"\\\01"(%x: i32) -> i32 {
  return %x : i32
}
func.func @main(%a: i32, %p: i1) -> i32 {
  %b = call @"odd \"\\\01"(%a) : (i32) -> i32
  %c = call @"odd \"\\\01"(%b) : (i32) -> i32
  cf.cond_br %p, ^end(%b : i32), ^end(%c : i32)
^end(%d: i32):
  return %d : i32
}"""


@pytest.fixture
def facts():
    return dfx.solve(dfx.parse(PROGRAM))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.mlir").write_text(PROGRAM)


def test_flows_have_their_kinds_and_boundaries(facts):
    graph, (a, d) = facts.graph("flows"), (facts.program.value("@main", name) for name in ("%a", "%d"))
    path = nx.shortest_path(graph, a, d)
    assert [graph[source][target][0]["label"] for source, target in nx.utils.pairwise(path)] == [
        "call",
        "return",
        "result",
        "branch",
    ]
    assert graph.nodes[a] == {"label": "%a", "type": "i32", "function": "@main", "line": 5, "entry": "public"}
    assert graph.number_of_edges() == len(facts.explorer.flows)


def test_each_call_is_an_edge(facts):
    graph, (odd, main) = facts.graph("calls"), facts.program.functions()
    assert list(graph.edges(data="line")) == [(main, odd, 6), (main, odd, 7)]
    assert dict(graph.nodes(data="open")) == {odd: False, main: True}


def test_control_flow_has_conditions(facts):
    graph = facts.graph("control")
    branch = facts.explorer.control_flow.segment(facts.program.ops("cf.cond_br")[0])
    assert [condition for *_, condition in graph.edges(branch, data="condition")] == ["%p", "not(%p)"]
    assert (len(graph), nx.number_weakly_connected_components(graph)) == (5, 2)


def test_dependencies_lead_to_the_reader_and_include_other_kinds(facts):
    class Small(dfx.ValueElement):
        lattice = Boolean()

        def initialize(self):
            self.join(self.final(IntegerRange, self.value).constant is not None)
            for flow in self.explorer.flows_to(self.value):
                self.inherit(Small, flow.source)

    graph, d = facts.graph("dependencies", Small), facts.program.value("@main", "%d")
    reads = {(str(source.position), how) for source, _, how in graph.in_edges(facts.state(Small, d), data="label")}
    assert reads == {("%b", "inherit"), ("%c", "inherit"), ("%d", "final")}
    assert {how for *_, how in graph.in_edges(facts.state(IntegerRange, d), data="label")} == {"ask"}
    assert graph.nodes[facts.state(Small, d)]["value"] == "false"
    assert nx.is_directed_acyclic_graph(facts.graph("dependencies", Live))


@pytest.mark.parametrize("of", ["flows", "calls", "control", "dependencies"])
def test_the_files_hold_the_same_graph(facts, of, capfd):
    kinds, flags = ([IntegerRange], ["--analysis", "ranges"]) if of == "dependencies" else ([], [])
    graph = facts.graph(of, *kinds)
    assert main(["graph", "in.mlir", f"--of={of}", *flags, "-o", "out.graphml"]) == 0
    assert nx.is_isomorphic(nx.read_graphml("out.graphml", force_multigraph=True), graph)
    assert main(["graph", "in.mlir", f"--of={of}", *flags]) == 0
    lines = capfd.readouterr().out.splitlines()
    assert len(lines) == 3 + len(graph) + graph.number_of_edges()
    assert all(line.replace("\\\\", "").replace('\\"', "").count('"') % 2 == 0 for line in lines)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--of=dependencies"], 2, "needs --analysis"),
        (["--of=calls", "--analysis=ranges"], 2, "no other graph takes it"),
        (["--of=calls", "-o", "out.png"], 2, "must end in .dot or .graphml"),
        (["--of=dependencies", "--analysis=rnages"], 1, "did you mean ranges"),
        (["--of=calls", "-o", "missing/out.dot"], 1, "cannot write the file"),
    ],
)
def test_a_wrong_command_line_is_explained(flags, status, message, capfd):
    assert main(["graph", "in.mlir", *flags]) == status
    assert message in capfd.readouterr().err


def test_a_wrong_call_is_explained(facts):
    with pytest.raises(ValueError, match="the kinds of element"):
        facts.graph("dependencies")

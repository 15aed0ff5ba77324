"""Components."""

import pytest

from dfx import datalog
from dfx._errors import InputError

GRAPH = """
.comp Graph<Node> {
    .decl edge(a: Node, b: Node) .decl path(a: Node, b: Node) overridable
    path(a, b) :- edge(a, b). path(a, c) :- path(a, b), edge(b, c).
}
"""


@pytest.mark.parametrize(
    ("text", "relation", "rows"),
    [
        ('.init g = Graph<number> .init h = Graph<symbol> g.edge(1, 2). h.edge("a", "b").', "h.path", [("a", "b")]),
        (
            ".comp Both<T> : Graph<T> { edge(a, b) :- edge(b, a). edge(1, 1). } .init g = Both<float>",
            "g.path",
            [(1.0, 1.0)],
        ),
        (".comp Own : Graph<number> { .override path path(9, 9). edge(1, 2). } .init g = Own", "g.path", [(9, 9)]),
        (".comp Outer { .type N <: number .init in = Graph<N> in.edge(1, 2). } .init o = Outer", "o.in.path", [(1, 2)]),
        (".comp One { .decl r(x: number) r(1). } .comp Use<C> { .init c = C } .init u = Use<One>", "u.c.r", [(1,)]),
        (".comp One { .decl r(x: number) r(1). } .comp More<C> : C { r(2). } .init m = More<One>", "m.r", [(1,), (2,)]),
        (".comp A { .comp In { .decl r() r(). } } .comp B : A { .init i = In } .init b = B", "b.i.r", [()]),
        (".decl r(x: number) .comp Adds { r(1). } .comp Unused { r(2). } .init a = Adds", "r", [(1,)]),
        (".comp C { .type T = X {} .decl r(t: T) r($X()). } .init c = C", "c.r", [(datalog.Branch("c.X"),)]),
        (".comp C { .type type <: number } .init c = C .decl r(x: c.type) r(1).", "r", [(1,)]),
        (".comp Best<Order> { .decl r(x: number<Order>) r(1). r(2). } .init b = Best<max>", "b.r", [(2,)]),
    ],
)
def test_instance(text, relation, rows):
    assert datalog.parse(GRAPH + text).run()[relation] == rows


def test_outputs_and_proofs_have_the_instances_name(tmp_path):
    results = datalog.parse(GRAPH + ".comp Out : Graph<number> { .output path } .init g = Out g.edge(1, 2).").run()
    results.write(tmp_path)
    assert (tmp_path / "g.path.csv").read_text() == "1\t2\n"
    assert str(results.explain("g.path(1, _)")) == "g.path(1, 2)  [<rules>:4:5]\n  g.edge(1, 2)  [<rules>:6:58]"


def test_instances_that_double_at_each_level_are_stopped(monkeypatch):
    monkeypatch.setattr("dfx.datalog._syntax.components.MAX_STATEMENTS", 1000)
    levels = "".join(f".comp C{n + 1} {{ .init a = C{n} .init b = C{n} }}" for n in range(60))
    with pytest.raises(InputError, match="components expand to more than"):
        datalog.parse(f".comp C0 {{}} {levels} .init c = C60")

"""Named operands, and that those of the stream dialect are where real IR has them."""

from collections.abc import Sequence
from pathlib import Path

import pytest

import dfx
from dfx.dialects import NamedOp, stream
from dfx.ir import Plan, Value
from tests.oracles.streams import ANY, function

ROOT = Path(__file__).parents[2]
SUBVIEW = """func.func @f(%m: memref<?x?xf32>, %i: index, %n: index, %k: index) {
  %v = memref.subview %m[%i, 0] [%n, %k] [1, 1] : memref<?x?xf32> to memref<?x?xf32, strided<[?, 1], offset: ?>>
  return
}"""


class Subview(NamedOp, name="memref.subview"):
    source: Value
    offsets: Sequence[Value]
    sizes: Sequence[Value]
    stride: Value | None


def names(values):
    return [value.name for value in values]


def test_fields_follow_the_segments_of_the_op():
    (view,) = Subview.all(dfx.parse(SUBVIEW))
    assert (view.source.name, names(view.offsets), names(view.sizes), view.stride) == ("%m", ["%i"], ["%n", "%k"], None)
    assert (view.indices("sizes"), view.result.name) == (range(2, 4), "%v")


def test_another_op_does_not_match():
    (end,) = dfx.parse(SUBVIEW).ops("func.return")
    assert Subview.match(end) is Subview.match(None) is None
    with pytest.raises(TypeError, match=r"Subview is for memref\.subview, and not for func\.return"):
        Subview(end)


def test_a_group_is_replaced_by_name():
    program = dfx.parse(SUBVIEW)
    (view,), plan = Subview.all(program), Plan(program)
    with pytest.raises(TypeError, match="has no operand size"):
        view.rebuild(plan, size=[])
    view.rebuild(plan, sizes=view.sizes[::-1])
    program.apply(plan)
    assert [value.index for value in Subview.all(program)[0].sizes] == [3, 2]


def test_a_binding_has_the_range_of_its_resource():
    body = f"""%r = stream.async.copy %a[%c4 to %c12], %b[%c16 to %c24], %c8 : {ANY}{{%c32}} -> %b as {ANY}{{%c64}}
        util.return"""
    (copy,) = stream.Copy.all(function(f"%a: {ANY}, %b: {ANY}", body))
    parts = ("resource", "size", "offset", "end", "length")
    assert [[binding[part].name for part in parts] for binding in copy.bindings] == [
        ["%b", "%c64", "%c16", "%c24", "%c8"],
        ["%a", "%c32", "%c4", "%c12", "%c8"],
    ]


def test_each_stream_op_of_real_programs_has_operands_of_the_types_that_their_names_say():
    classes = [each for each in map(vars(stream).get, stream.__all__) if isinstance(each, type)]
    classes, met = [each for each in classes if issubclass(each, NamedOp)], set()
    for path in (ROOT / "examples/kv_decode.mlir", *(ROOT / "tests/cases/refine-usage").glob("*.mlir")):
        for program in (load() for load in dfx.ir.load_chunks(path, allow_unregistered=True)):
            for named in (named for each in classes for named in each.all(program)):
                met.add(type(named))
                fields = {field: [named.op.operand(index) for index in named.indices(field)] for field in named._fields}
                assert [value for values in fields.values() for value in values] == list(named.op.operands)
                for field, values in fields.items():
                    if field.removesuffix("s").endswith(("size", "offset", "_end", "length")):
                        assert {value.type.text for value in values} <= {"index", "i64"}, (named.op, field)
                    elif field in ("source", "target", "resource", "captures"):
                        assert all(map(stream.is_resource, values)), (named.op, field)
                    elif field == "awaited":
                        assert stream.timepoints_in(values) == values, named.op
    assert len(met) > 12

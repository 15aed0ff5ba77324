import pytest

import dfx
from analyses.relations import query


@pytest.mark.parametrize(
    ("type", "size"),
    [
        ("memref<2x3xf32>", 24),
        ("memref<i1>", 1),
        ("tensor<0x4xf32>", 0),
        ("memref<2xindex>", 16),
        ("tensor<3xcomplex<f32>>", 24),
        ("memref<2xvector<4xf16>>", 16),
        ("memref<?xf32>", None),
        ("memref<*xf32>", None),
        ("memref<2xvector<[4]xf16>>", None),
        ("tensor<4611686018427387904xf64>", None),
        ("i32", None),
    ],
)
def test_static_size_of_a_shaped_value(type, size):
    program = dfx.parse(f"func.func @f(%x: {type}) {{ return }}")
    assert list(query(program, "r(n) :- static_size(_, n).")) == ([] if size is None else [(size,)])

import pytest

import dfx


@pytest.mark.parametrize(
    ("type", "size"),
    [
        ("memref<f64>", 8),
        ("memref<3x5xi1>", 15),
        ("memref<3xi24>", 12),
        ("memref<2xindex>", 16),
        ("memref<2xcomplex<f32>>", 16),
        ("memref<2xvector<3xf32>>", 32),
        ("memref<vector<3x4xf16>>", 24),
        ("memref<vector<f32>>", 4),
        ("memref<2xmemref<?xf32>>", 80),
        ("memref<4x0xf32>", 0),
        ("memref<2x2xf32, strided<[100, 1], offset: 3>>", 420),
        ("memref<4xf32, strided<[-2], offset: 6>>", 28),
        ("memref<4xf32, affine_map<(d0) -> (d0 * 8)>>", 100),
        ("memref<4611686018427387908xf32>", 2**64 + 16),
        ("memref<?xf32>", None),
        ("memref<4xf32, strided<[?]>>", None),
        ("memref<vector<[4]xf32>>", None),
        ("memref<4xf32, affine_map<(d0) -> (d0 floordiv 2, d0 mod 2)>>", None),
    ],
)
def test_span(type, size):
    assert dfx.parse("").type(type).byte_span == size


@pytest.mark.parametrize("element", ["i1", "i24", "f80", "index", "complex<f16>", "vector<3xf32>", "vector<2x3xi24>"])
def test_a_dense_memref_has_one_size(element):
    program = dfx.parse("")
    memref = program.type(f"memref<4x{element}>")
    assert memref.byte_size == memref.byte_span == 4 * program.type(element).byte_size


@pytest.mark.parametrize("entry", ["index = 32 : i32", "#dlti.dl_entry<index, 32 : i32>", "i8 = 8, index = 32"])
def test_a_module_declares_the_width_of_its_indices(entry):
    text = f"""
    module attributes {{dlti.dl_spec = #dlti.dl_spec<{entry}>}} {{
      func.func private @narrow(memref<4xindex>)
      module {{ func.func private @nested() }}
      module attributes {{dlti.dl_spec = #dlti.dl_spec<index = 64>}} {{ func.func private @wide() }}
    }}"""
    program = dfx.parse(text, allow_unregistered=True)
    assert [function.index_width for function in program.functions()] == [32, 32, 64]
    assert program.type("memref<4xindex>").byte_size == 16

import pytest

import dfx
from dfx.ir import Attribute


def value_of(text):
    module = dfx.parse(f"module attributes {{a.b = {text}}} {{}}").module
    assert module.attributes["a.b"].value is module.attribute("a.b")
    return module.attribute("a.b")


@pytest.mark.parametrize(
    ("text", "elements"),
    [
        ("dense<[[1, -2], [3, 4]]> : tensor<2x2xi32>", (1, -2, 3, 4)),
        ("dense<[true, false, true]> : vector<3xi1>", (True, False, True)),
        ("dense<[7, -8]> : tensor<2xi4>", (7, -8)),
        ("dense<[255, 1]> : tensor<2xui8>", (255, 1)),
        (f"dense<[-1, {2**100}]> : tensor<2xi128>", (-1, 2**100)),
        ("dense<[-5, 6]> : tensor<2xindex>", (-5, 6)),
        ("dense<7> : tensor<3xi24>", (7, 7, 7)),
        ('dense<"0x0100000002000000"> : tensor<2xi32>', (1, 2)),
        ("dense<> : tensor<0xf32>", ()),
        ("dense<[(1.0, -2.0), (0.5, 3.0)]> : tensor<2xcomplex<f32>>", (1 - 2j, 0.5 + 3j)),
        *(
            (f"dense<[1.5, -2.0]> : tensor<2x{type}>", (1.5, -2.0))
            for type in ("f4E2M1FN", "f8E4M3FN", "bf16", "f16", "tf32", "f32", "f64", "f80", "f128")
        ),
    ],
)
def test_dense_elements(text, elements):
    value = value_of(text)
    assert [(type(each), each) for each in value] == [(type(each), each) for each in elements]
    assert (value, len(value), value[::-1]) == (elements, len(elements), elements[::-1])
    with pytest.raises(IndexError):
        value[len(elements)]


def test_a_dense_value_is_still_the_attribute():
    value = value_of("dense<> : tensor<0xi32>")
    assert isinstance(value, Attribute)
    assert (str(value), bool(value), {value: 1}[value]) == ("dense<> : tensor<0xi32>", True, 1)


def test_only_what_is_read_is_decoded():
    value = value_of("[dense<2.5> : tensor<1000000x1000000xf32>]")[0]
    assert (len(value), value[-1], value == (2.5,)) == (10**12, 2.5, False)

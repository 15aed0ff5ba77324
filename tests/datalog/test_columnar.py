"""Relations to and from the columns of NumPy and Arrow."""

import numpy
import pyarrow
import pytest

from dfx import datalog
from dfx._errors import DfxError

RULES = datalog.parse(".type Box = [n: number] .decl r(name: symbol, n: number, x: float) .decl boxed(box: Box)")
ROWS = [("a", -1, 0.5), ("b", 2, 1.0), ("é", 2, -2.0)]
COLUMNS = {"x": [-2.0, 0.5, 1.0, 0.5], "name": ["é", "a", "b", "a"], "n": [2, -1, 2, -1], "unused": [0] * 4}
TABLE = pyarrow.table(COLUMNS)


@pytest.mark.parametrize(
    "given",
    [
        COLUMNS,
        {name: numpy.array(values) for name, values in COLUMNS.items()},
        {name: numpy.array(values, object) for name, values in COLUMNS.items()},
        numpy.rec.fromarrays(list(COLUMNS.values()), names=list(COLUMNS)),
        numpy.array(ROWS, object),
        TABLE,
        TABLE.to_batches()[0],
        pyarrow.concat_tables([TABLE.slice(2), TABLE.slice(0, 2)]),
        TABLE.set_column(1, "name", TABLE["name"].dictionary_encode()),
    ],
)
def test_columns_in(given):
    assert RULES.run({"r": given})["r"] == ROWS


@pytest.mark.parametrize("rows", [ROWS, []])
def test_columns_out_and_in_again(rows):
    results = RULES.run({"r": rows})
    arrays, table = results.to_numpy("r"), results.to_arrow("r")
    assert [str(array.dtype) for array in arrays.values()] == ["object", "int32", "float32"]
    assert list(zip(*arrays.values(), strict=True)) == rows == [tuple(row.values()) for row in table.to_pylist()]
    assert RULES.run({"r": arrays})["r"] == RULES.run({"r": table})["r"] == rows


def test_records_are_tuples_for_numpy_and_text_for_arrow():
    results = RULES.run({"boxed": {"box": [(1,), None]}})
    assert results.to_numpy("boxed")["box"].tolist() == [None, (1,)]
    assert results.to_arrow("boxed")["box"].to_pylist() == ["nil", "[1]"]


def test_a_matrix_of_64_bit_numbers():
    matrix = numpy.array([[2**63, 1], [0, 2**64 - 1]], "uint64")
    arrays = datalog.parse(".decl r(a: unsigned, b: unsigned)", word_size=64).run({"r": matrix}).to_numpy("r")
    assert numpy.array_equal(numpy.column_stack(list(arrays.values())), matrix[::-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": numpy.array([0, 0, 0, 2**31])}, "column `n` of `r`: expected a 32-bit number, found 2147483648"),
        ({"n": numpy.array([0.5] * 4)}, "expected a 32-bit number, found 0.5"),
        ({"x": numpy.array([1e300] * 4)}, "expected a 32-bit float"),
        ({"name": numpy.arange(4)}, "expected a symbol"),
        ({"name": pyarrow.array([1, 2, 3, 4])}, "expected a symbol"),
        ({"n": pyarrow.array([1, 2, 3, None])}, "a null"),
        ({"n": numpy.ma.masked_equal(numpy.arange(4), 1)}, "a masked value"),
        ({"n": numpy.zeros((4, 2), int)}, "one dimension"),
        ({"n": numpy.arange(3)}, "different lengths: 3, 4"),
    ],
)
def test_a_column_that_does_not_fit(change, message):
    with pytest.raises(DfxError, match=message):
        RULES.run({"r": COLUMNS | change})


@pytest.mark.parametrize(("given", "message"), [(TABLE.drop(["n"]), "needs the column `n`"), (numpy.eye(2), "shape")])
def test_a_table_that_does_not_fit(given, message):
    with pytest.raises(DfxError, match=message):
        RULES.run({"r": given})

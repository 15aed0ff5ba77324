"""Seeded damage and reformatting. Whatever comes in, the answer is a document that can be used, or an InputError."""

import random
import re

import pytest

from dfx._errors import InputError
from dfx.ir._bindings import all_ops
from tests.ir.document.samples import ENZYME, MLIR_22, load, printed, written

TOKEN = re.compile(r'"[^"]*"|[#!]?[\w.]+<[^{}=\n]*?>|->|[%@^#!]?[\w.]+|\S')
GAPS = [" ", " ", "\n", "\t", ' // é "{ %x = loc(\n', "\n\n  "]


def damaged(text, generator):
    tokens = re.findall(r"\s+|[%@^#!]?[\w.]+|.", text)
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(len(tokens))
        other = generator.choice(tokens)
        tokens[at : at + 1] = generator.choice([[], [other], [tokens[at], other], [tokens[at]] * 2])
    return "".join(tokens[: generator.choice([None] * 9 + [at])])


def use(data):
    """Whether `data` can be read. If so, everything must work on it."""
    try:
        document = load(data)
    except InputError as error:
        location = error.location
    else:
        output = written(document)
        layout = document.source_map()
        assert document.is_bytecode or written(load(output)) == output
        assert [op.name for op in all_ops(layout.module.operation)] == [
            op.name for op in all_ops(document.module.operation)
        ]
        return True
    assert location.file == "in.mlir"
    assert isinstance(data, bytes) or 0 < location.line <= data.count("\n") + 1
    return False


@pytest.mark.parametrize("text", [ENZYME, printed(ENZYME, generic=True), MLIR_22], ids=["custom", "generic", "22"])
def test_damaged_text(text):
    generator = random.Random(1)
    assert {use(damaged(text, generator)) for _ in range(100)} == {True, False}


def test_damaged_bytecode():
    generator = random.Random(2)
    data = written(load(ENZYME), bytecode=True)
    places = (generator.randrange(4, len(data)) for _ in range(60))
    assert {use(data[:at] + generator.randbytes(1) + data[at + 1 :]) for at in places} == {True, False}


@pytest.mark.parametrize("text", [ENZYME, MLIR_22], ids=["enzyme", "22"])
@pytest.mark.parametrize("seed", range(10))
def test_formatting_changes_no_name(text, seed):
    generator = random.Random(seed)
    shuffled = "".join(token + generator.choice(GAPS) for token in TOKEN.findall(text))
    document = load(shuffled)
    assert written(document) == written(load(text))
    layout, plain = document.source_map(), load(text).source_map()
    lines = shuffled.encode().split(b"\n")
    for op, same in zip(all_ops(layout.module.operation)[1:], all_ops(plain.module.operation)[1:], strict=True):
        assert layout.result_names(op) == plain.result_names(same)
        assert len(layout.result_names(op)) == len(op.results)
        _, line, column = layout.position(op)
        assert op.name.encode().endswith(re.match(rb'"?([\w.]+)', lines[line - 1][column - 1 :])[1])

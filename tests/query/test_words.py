"""The symbols that a relation says it can hold are those of its analysis."""

import pytest

from analyses.alias import Alias
from analyses.relations import RELATIONS
from analyses.usage import Usage
from dfx.dialects import AccessKind, Hazard


@pytest.mark.parametrize(
    ("name", "column", "words"),
    [
        ("usage", "bit", [label for bit in Usage for label in bit.labels]),
        ("alias", "kind", set(Alias) - {Alias.NO}),
        ("effect", "kind", AccessKind),
        ("other_effect", "kind", AccessKind),
        ("hazard", "name", Hazard),
    ],
)
def test_words(name, column, words):
    (relation,) = (each for each in RELATIONS if each.name == name)
    assert set(relation.words[column]) == set(words)

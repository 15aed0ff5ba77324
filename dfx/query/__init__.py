"""Datalog over a program: its ops, values and flows, and any analysis, as relations.

    @relation(value="Value", bits="number")
    def width(facts):
        '''The width of each integer or float.'''
        return [(value, value.type.bit_width) for value in facts.program.values() if value.type.bit_width]

    for (value,) in Query("wide(v) :- width(v, 64).", [width]).run(program):
        print(value.name, value.location)

`analyses.relations.query` does the same with the built-in analyses' relations already there.
"""

from dfx.query._program import PROGRAM_RELATIONS
from dfx.query._query import Answers, Query
from dfx.query._relation import Relation, relation

__all__ = ["PROGRAM_RELATIONS", "Answers", "Query", "Relation", "relation"]

"""What a kernel can be given, over all its dispatches."""

import dfx
from analyses.dispatch_arguments import DispatchArguments
from analyses.relations import query
from dfx.solver import ANYTHING

R = "!stream.resource<transient>{%n}"


def program(other=""):
    return dfx.parse(f"""util.global private mutable @tile = 8 : i32
    util.func private @launch(%r: !stream.resource<transient>, %n: index, %k: i32, %offset: index, %x: f32) {{
      %tile = util.global.load @tile : i32
      %t = stream.cmd.execute with(%r as %a: {R}) {{
        stream.cmd.dispatch {{@e::@one, @e::@two}}(%x, %k, %tile : f32, i32, i32) {{ ro %a[%offset for %n] : {R} }}
      }} => !stream.timepoint
      util.return
    }}
    util.func public @main(%r: !stream.resource<transient>, %n: index, %p: i1, %x: f32) {{
      %c4 = arith.constant 4 : i32
      %c12 = arith.constant 12 : i32
      %c64 = arith.constant 64 : index
      %c24 = arith.addi %c12, %c12 : i32
      %k = arith.select %p, %c4, %c12 : i32
      %offset = arith.muli %n, %c64 : index
      util.global.store %c24, @tile : i32
      util.call @launch(%r, %n, %k, %c64, %x) : (!stream.resource<transient>, index, i32, index, f32) -> ()
      util.call @launch(%r, %n, %c24, %offset, %x) : (!stream.resource<transient>, index, i32, index, f32) -> ()
      {other}
      util.return
    }}""")


def answers(program, kernel):
    facts = dfx.solve(program)
    assert facts.validate(DispatchArguments)
    keys = [key for key in DispatchArguments.positions(facts) if str(key.kernel) == kernel]
    return {(key.kind, key.number): facts[DispatchArguments, key] for key in keys}


def test_values_and_alignments_come_through_calls_selects_and_globals():
    expected = {("operand", 1): ({4, 12, 24}, 4), ("operand", 2): ({8, 24}, 8), ("offset", 0): (ANYTHING, 64)}
    assert answers(program(), "@e::@one") == answers(program(), "@e::@two") == expected


def test_a_kernel_that_another_op_names_may_get_anything():
    named = program("%ordinal = hal.executable.export.ordinal target(@e::@variant::@one) : index")
    assert set(answers(named, "@e::@one").values()) == {(ANYTHING, 1)}


def test_relations():
    values = query(program(), 'r(kind, n, v) :- dispatch_value("@e::@one", kind, n, v), n != 1.')
    assert sorted(values) == [("operand", 2, 8), ("operand", 2, 24)]
    assert list(query(program(), 'r(d) :- dispatch_alignment("@e::@one", "offset", 0, d).')) == [(64,)]

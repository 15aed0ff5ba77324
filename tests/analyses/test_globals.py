"""The globals that an op may access, with its regions and its callees."""

import dfx
from analyses.globals import GlobalAccesses
from analyses.relations import query

PROGRAM = """
util.global private mutable @count = 0 : i32
util.global private @limit = 9 : i32
util.func private @unseen()
util.func private @pure() attributes {nosideeffects}
util.func private @bump(%again: i1) {
  %limit = util.global.load @limit : i32
  scf.if %again {
    util.global.store %limit, @count : i32
    util.call @bump(%again) : (i1) -> ()
  }
  util.return
}
util.func public @calls(%p: i1) {
  util.call @bump(%p) : (i1) -> ()
  util.return
}
util.func public @calls_out() {
  util.call @unseen() : () -> ()
  util.return
}
util.func public @calls_pure() {
  util.call @pure() : () -> ()
  util.return
}
util.func public @by_address(%address: !util.ptr<i32>) {
  %x = util.global.load.indirect %address : !util.ptr<i32> -> i32
  util.return
}"""


def test_accesses_reach_up_through_regions_and_calls():
    program = dfx.parse(PROGRAM)
    facts = dfx.Facts(program)
    found = {op.symbol: sorted(map(str, facts[GlobalAccesses, op])) for op in program.functions() if op.has_body}
    assert found == {
        "bump": ["load @limit", "store @count"],
        "calls": ["load @limit", "store @count"],
        "calls_out": ["load any global", "store any global"],
        "calls_pure": [],
        "by_address": ["load any global"],
    }
    (load,) = program.ops("util.global.load")
    assert [access.may_change for access in facts[GlobalAccesses, load]] == [False]


def test_a_proof_leads_to_the_store():
    answers = query(dfx.parse(PROGRAM), 'stores(name) :- global_access("@calls", name, "store").')
    assert list(answers) == [("count",)]
    assert "is a store: util.global.store" in str(answers.explain("stores", ("count",))).splitlines()[-1]

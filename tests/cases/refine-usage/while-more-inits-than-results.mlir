// RUN: dfx opt --refine-usage %s
// Must change: the loop takes three values and hands on one. Yield operands pair with the inits,
// condition operands with the results.

util.func public @while_more_inits(%len: index, %bits: i32) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %go = arith.constant true
  %state = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %delta = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %end = scf.while (%more = %go, %d = %delta, %s = %state) : (i1, !stream.resource<*>, !stream.resource<*>) -> !stream.resource<*> {
    %sum = stream.async.dispatch @lib::@add(%s[%c0 to %len for %len], %d[%c0 to %len for %len]) : (!stream.resource<*>{%len}, !stream.resource<*>{%len}) -> %s{%len}
    scf.condition(%more) %sum : !stream.resource<*>
  } do {
  ^bb0(%cur: !stream.resource<*>):
    %again = util.call @poll() : () -> i1
    %slope = stream.async.dispatch @lib::@slope(%cur[%c0 to %len for %len]) : (!stream.resource<*>{%len}) -> !stream.resource<*>{%len}
    scf.yield %again, %slope, %cur : i1, !stream.resource<*>, !stream.resource<*>
  }
  util.return %end : !stream.resource<*>
}
util.func private @poll() -> i1

// CHECK-NOT: !stream.resource<*>
// CHECK: @while_more_inits({{.*}}) -> !stream.resource<external>
// CHECK-NOT: !stream.resource<*>
// CHECK: util.return {{.*}} : !stream.resource<external>
// CHECK-NOT: !stream.resource<*>

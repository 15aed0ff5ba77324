// RUN: dfx opt --refine-usage %s
// Each tie keeps its operand's lifetime; the transfer goes on the way into the block.
util.func private @meet(%p: i1, %a: !stream.resource<variable>, %b: !stream.resource<external>, %n: index) -> !stream.resource<*> {
  %x = stream.async.dispatch @e::@k(%a[%n to %n for %n]) : (!stream.resource<variable>{%n}) -> %a as !stream.resource<*>{%n}
  %y = stream.async.dispatch @e::@k(%b[%n to %n for %n]) : (!stream.resource<external>{%n}) -> %b as !stream.resource<*>{%n}
  cf.cond_br %p, ^join(%y : !stream.resource<*>), ^join(%x : !stream.resource<*>)
^join(%z: !stream.resource<*>):
  util.return %z : !stream.resource<*>
}

// CHECK: %[[X:.*]] = stream.async.dispatch {{.*}} (!stream.resource<variable>{{.*}}) -> %arg1{
// CHECK-NEXT: stream.async.dispatch {{.*}} (!stream.resource<external>{{.*}}) -> %arg2{
// CHECK: stream.async.transfer %[[X]] {{.*}} -> !stream.resource<external>
// CHECK-NEXT: cf.cond_br

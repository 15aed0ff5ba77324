// RUN: dfx opt --refine-usage %s
// Must change: one private function reads a constant global for one caller and an imported buffer
// for the other. Copying or specializing is fine; the global stays constant.

util.global private @table : !stream.resource<constant>
util.func private @norm(%in: !stream.resource<*>, %len: index) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %out = stream.async.dispatch @lib::@norm(%in[%c0 to %len for %len]) : (!stream.resource<*>{%len}) -> !stream.resource<*>{%len}
  util.return %out : !stream.resource<*>
}
util.func public @of_table(%len: index) -> !stream.resource<*> {
  %t = util.global.load @table : !stream.resource<constant>
  %any = stream.async.clone %t : !stream.resource<constant>{%len} -> !stream.resource<*>{%len}
  %r = util.call @norm(%any, %len) : (!stream.resource<*>, index) -> !stream.resource<*>
  util.return %r : !stream.resource<*>
}
util.func public @of_input(%user: !stream.resource<external>, %len: index) -> !stream.resource<*> {
  %any = stream.async.clone %user : !stream.resource<external>{%len} -> !stream.resource<*>{%len}
  %r = util.call @norm(%any, %len) : (!stream.resource<*>, index) -> !stream.resource<*>
  util.return %r : !stream.resource<*>
}

// CHECK-NOT: !stream.resource<*>
// CHECK: @table : !stream.resource<constant>
// CHECK-NOT: !stream.resource<*>
// CHECK: public @of_table({{.*}}) -> !stream.resource<external>
// CHECK-NOT: !stream.resource<*>
// CHECK: public @of_input({{.*}}) -> !stream.resource<external>
// CHECK-NOT: !stream.resource<*>

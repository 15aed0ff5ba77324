// RUN: dfx opt --refine-usage %s
// Must stay: the global stays constant, and the caller gets an external copy of it.

util.global private @preset : !stream.resource<constant>
util.func public @get_preset() -> !util.buffer {
  %c20 = arith.constant 20 : index
  %k = util.global.load @preset : !stream.resource<constant>
  %any = stream.async.transfer %k : !stream.resource<constant>{%c20} -> !stream.resource<*>{%c20}
  %mine = stream.async.transfer %any : !stream.resource<*>{%c20} -> !stream.resource<external>{%c20}
  %out = stream.tensor.export %mine : tensor<5xf32> in !stream.resource<external>{%c20} -> !util.buffer
  util.return %out : !util.buffer
}

// CHECK-NOT: !stream.resource<*>
// CHECK: @preset : !stream.resource<constant>
// CHECK-NOT: !stream.resource<*>
// CHECK: stream.async.{{clone|transfer|slice|copy}}
// CHECK-NOT: !stream.resource<*>
// CHECK: stream.tensor.export {{.*}} in !stream.resource<external>
// CHECK-NOT: !stream.resource<*>

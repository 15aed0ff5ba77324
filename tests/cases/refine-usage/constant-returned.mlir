// RUN: dfx opt --refine-usage %s
// Must change: the caller owns what it gets and may write to it, so the result is external and
// never constant.

util.func public @defaults() -> !stream.resource<*> {
  %c8 = arith.constant 8 : index
  %data = stream.async.constant : !stream.resource<*>{%c8} = dense<[7, 11]> : tensor<2xi32>
  util.return %data : !stream.resource<*>
}

// CHECK-NOT: !stream.resource<*>
// CHECK: @defaults() -> !stream.resource<external>
// CHECK-NOT: !stream.resource<*>
// CHECK: util.return {{.*}} : !stream.resource<external>
// CHECK-NOT: !stream.resource<*>

// RUN: dfx opt --refine-usage %s
// An initializer may write the constant that it is building, and a global of unknown lifetime can be that constant.
util.global private @table = #util.uninitialized : !stream.resource<*>
util.initializer {
  %n = arith.constant 4 : index
  %bits = arith.constant 1 : i32
  %data = stream.async.constant : !stream.resource<*>{%n} = dense<0> : tensor<i32>
  %built = stream.async.fill %bits, %data[%n to %n for %n] : i32 -> %data as !stream.resource<*>{%n}
  util.global.store %built, @table : !stream.resource<*>
  util.return
}

// CHECK: @table = #util.uninitialized : !stream.resource<constant>
// CHECK: stream.async.fill {{.*}} as !stream.resource<constant>

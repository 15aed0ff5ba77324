// RUN: dfx memory %s --compiler=dfx --json | filecheck %s
// Of four globals of 4,096 bytes, only @a and @b can be one: @c has another value, and @d changes.
// CHECK: "weight_bytes": 12288

util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<1024xf32>
util.global private @v = #flow.parameter.named<"model"::"v"> : tensor<1024xf32>
util.global private @a : tensor<1024xf32>
util.global private @b : tensor<1024xf32>
util.global private @c : tensor<1024xf32>
util.global private mutable @d : tensor<1024xf32>
util.initializer {
  %w = util.global.load @w : tensor<1024xf32>
  %t = math.tanh %w : tensor<1024xf32>
  util.global.store %t, @a : tensor<1024xf32>
  util.return
}
util.initializer {
  %w = util.global.load @w : tensor<1024xf32>
  %t = math.tanh %w : tensor<1024xf32>
  util.global.store %t, @b : tensor<1024xf32>
  util.return
}
util.initializer {
  %v = util.global.load @v : tensor<1024xf32>
  %t = math.tanh %v : tensor<1024xf32>
  util.global.store %t, @c : tensor<1024xf32>
  util.return
}
util.initializer {
  %w = util.global.load @w : tensor<1024xf32>
  %t = math.tanh %w : tensor<1024xf32>
  util.global.store %t, @d : tensor<1024xf32>
  util.return
}
func.func @main(%x: tensor<1024xf32>) -> tensor<1024xf32> {
  %a = util.global.load @a : tensor<1024xf32>
  %b = util.global.load @b : tensor<1024xf32>
  %c = util.global.load @c : tensor<1024xf32>
  %d = util.global.load @d : tensor<1024xf32>
  %p = arith.addf %x, %a : tensor<1024xf32>
  %q = arith.mulf %p, %b : tensor<1024xf32>
  %r = arith.subf %q, %c : tensor<1024xf32>
  %s = arith.addf %r, %d : tensor<1024xf32>
  util.global.store %s, @d : tensor<1024xf32>
  return %r : tensor<1024xf32>
}

// RUN: dfx opt --simplify-wrappers %s
// Must stay: one buffer is passed twice, but the callee returns a different value for each slot.

func.func private @polar(%u: tensor<6xf32>, %w: tensor<6xf32>) -> (tensor<6xf32>, tensor<6xf32>) {
  %p = stablehlo.cosine %u : tensor<6xf32>
  %q = stablehlo.sine %w : tensor<6xf32>
  return %p, %q : tensor<6xf32>, tensor<6xf32>
}
func.func @host(%a: memref<6xf32>) {
  enzymexla.xla_wrapper @polar (%a, %a) : (memref<6xf32>, memref<6xf32>) -> ()
  return
}

// CHECK: enzymexla.xla_wrapper
// CHECK-SAME: : (memref<6xf32>, memref<6xf32>) -> ()

// RUN: dfx opt --simplify-wrappers %s
// Must change: the buffer in between may be the same memory, so it is the last duplicate that
// stays.

func.func private @k(%u: tensor<4xf32>, %v: tensor<4xf32>, %w: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %s = stablehlo.add %u, %w : tensor<4xf32>
  %q = stablehlo.negate %v : tensor<4xf32>
  return %s, %q, %s : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @k (%a, %b, %a) : (memref<4xf32>, memref<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK: @host(%[[A:[^:]+]]: memref<4xf32>, %[[B:[^:]+]]: memref<4xf32>
// CHECK: @k_reduced (%[[B]], %[[A]])

// RUN: dfx opt --simplify-wrappers %s
// Must stay: each argument is only returned, but in the other's slot.

func.func private @k(%u: tensor<4xf32>, %w: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  return %w, %u : tensor<4xf32>, tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @k (%a, %b) : (memref<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK: @host(%[[A:[^:]+]]: memref<4xf32>, %[[B:[^:]+]]: memref<4xf32>
// CHECK: @k (%[[A]], %[[B]])

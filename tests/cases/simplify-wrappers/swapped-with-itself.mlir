// RUN: dfx opt --simplify-wrappers %s
// Must change: swapping a buffer with itself does nothing.

func.func private @k(%u: tensor<4xf32>, %w: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  return %w, %u : tensor<4xf32>, tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @k (%a, %a) : (memref<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK: xla_wrapper @k_reduced () : () -> ()

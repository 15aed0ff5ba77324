// RUN: dfx opt --simplify-wrappers %s
// Must stay: nothing is known of the callee.

func.func private @k(tensor<4xf32>, tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @k (%a, %a) : (memref<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK: @host(%[[A:[^:]+]]: memref<4xf32>, %[[B:[^:]+]]: memref<4xf32>
// CHECK: @k (%[[A]], %[[A]])

// RUN: dfx opt --simplify-wrappers %s
// Must change in part: only the last buffer is handed back at every return.

func.func private @k(%u: tensor<4xf32>, %w: tensor<4xf32>, %idle: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %p = stablehlo.negate %u : tensor<4xf32>
  %c = func.call @choose() : () -> i1
  cf.cond_br %c, ^one, ^other
^one:
  return %p, %w, %idle : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
^other:
  return %u, %p, %idle : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}
func.func private @choose() -> i1
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @k (%a, %b, %b) : (memref<4xf32>, memref<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK: @host(%[[A:[^:]+]]: memref<4xf32>, %[[B:[^:]+]]: memref<4xf32>
// CHECK: @k (%[[A]], %[[B]]) :

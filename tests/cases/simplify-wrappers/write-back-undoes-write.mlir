// RUN: dfx opt --simplify-wrappers %s
// Must stay: the last slot restores what the first may overwrite. Merged, it would write nothing.

func.func private @k(%v: tensor<4xf32>, %u: tensor<4xf32>, %w: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %s = stablehlo.add %u, %w : tensor<4xf32>
  return %s, %u, %u : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @k (%b, %a, %a) : (memref<4xf32>, memref<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK: @host(%[[A:[^:]+]]: memref<4xf32>, %[[B:[^:]+]]: memref<4xf32>
// CHECK: @k (%[[B]], %[[A]], %[[A]])

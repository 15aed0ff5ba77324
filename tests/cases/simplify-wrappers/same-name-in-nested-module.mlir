// RUN: dfx opt --simplify-wrappers %s
// Must change in place: the inner @k is another function, which needs both inputs.

func.func private @k(%u: tensor<4xf32>, %idle: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %p = stablehlo.negate %u : tensor<4xf32>
  return %p, %idle : tensor<4xf32>, tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @k (%a, %b) : (memref<4xf32>, memref<4xf32>) -> ()
  return
}
module @inner {
  func.func private @k(%u: tensor<4xf32>, %w: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
    %s = stablehlo.add %u, %w : tensor<4xf32>
    return %s, %s : tensor<4xf32>, tensor<4xf32>
  }
  func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
    enzymexla.xla_wrapper @k (%a, %b) : (memref<4xf32>, memref<4xf32>) -> ()
    return
  }
}

// CHECK: xla_wrapper @k (%{{[^,]+}}) : 
// CHECK: module @inner
// CHECK: @k(%{{[^:]+}}: tensor<4xf32>, %{{[^:]+}}: tensor<4xf32>)
// CHECK: xla_wrapper @k (%{{.+}}, %{{.+}})

// RUN: dfx opt --simplify-wrappers %s
// Must change on a copy, which stands beside the function and can be seen from outside.

module @inner {
  func.func nested @k(%u: tensor<4xf32>, %idle: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
    %p = stablehlo.negate %u : tensor<4xf32>
    return %p, %idle : tensor<4xf32>, tensor<4xf32>
  }
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @inner::@k (%a, %b) : (memref<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK: module @inner
// CHECK: @k(%{{[^:]+}}: tensor<4xf32>, %{{[^:]+}}: tensor<4xf32>)
// CHECK: func.func nested @k_reduced(
// CHECK: xla_wrapper @inner::@k_reduced (%{{[^,]+}}) : 

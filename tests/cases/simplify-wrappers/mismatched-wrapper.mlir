// RUN: dfx opt --simplify-wrappers %s
// Must change in part: the second wrapper does not fit the function, which must stay as it is for
// it.

func.func private @k(%u: tensor<4xf32>, %idle: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %p = stablehlo.negate %u : tensor<4xf32>
  return %p, %idle : tensor<4xf32>, tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @k (%a, %b) : (memref<4xf32>, memref<4xf32>) -> ()
  enzymexla.xla_wrapper @k (%a) : (memref<4xf32>) -> ()
  return
}

// CHECK: @k(%{{[^:]+}}: tensor<4xf32>, %{{[^:]+}}: tensor<4xf32>)
// CHECK: xla_wrapper @k_reduced (%{{[^,]+}}) : 
// CHECK: xla_wrapper @k (%{{[^,]+}}) : 

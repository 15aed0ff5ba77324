// RUN: dfx opt --simplify-wrappers %s
// Must change on a copy: a func.call needs the signature.

func.func private @k(%u: tensor<4xf32>, %idle: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %p = stablehlo.negate %u : tensor<4xf32>
  return %p, %idle : tensor<4xf32>, tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>, %t: tensor<4xf32>) {
  enzymexla.xla_wrapper @k (%a, %b) : (memref<4xf32>, memref<4xf32>) -> ()
  %r:2 = func.call @k(%t, %t) : (tensor<4xf32>, tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
  return
}

// CHECK: @k(%{{[^:]+}}: tensor<4xf32>, %{{[^:]+}}: tensor<4xf32>)
// CHECK: func.func private @k_reduced(
// CHECK: xla_wrapper @k_reduced (%{{[^,]+}}) : 
// CHECK: call @k(

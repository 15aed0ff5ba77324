// RUN: dfx opt --simplify-wrappers %s
// Must change on a copy: the wrapper names the function a second time.

func.func private @k(%u: tensor<4xf32>, %idle: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %p = stablehlo.negate %u : tensor<4xf32>
  return %p, %idle : tensor<4xf32>, tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @k (%a, %b) {my.fallback = @k} : (memref<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK: @k(%{{[^:]+}}: tensor<4xf32>, %{{[^:]+}}: tensor<4xf32>)
// CHECK: xla_wrapper @k_reduced (
// CHECK-SAME: my.fallback = @k}

// RUN: dfx opt --simplify-wrappers %s
// Must change: the result that the attribute names is gone, so the attribute goes.

func.func private @k(%u: tensor<4xf32> {tf.aliasing_output = 1 : i32}, %idle: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %p = stablehlo.negate %u : tensor<4xf32>
  return %p, %idle : tensor<4xf32>, tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @k (%a, %b) : (memref<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK-NOT: tf.aliasing_output
// CHECK: xla_wrapper @k (%{{[^,]+}}) : 

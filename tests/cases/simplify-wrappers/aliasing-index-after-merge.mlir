// RUN: dfx opt --simplify-wrappers %s
// Must change: the duplicates merge, so the result that the last argument names becomes result 1.

func.func private @k(%u: tensor<4xf32>, %w: tensor<4xf32>, %v: tensor<4xf32> {tf.aliasing_output = 2 : i32}) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %s = stablehlo.add %u, %w : tensor<4xf32>
  %q = stablehlo.negate %v : tensor<4xf32>
  return %s, %s, %q : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @k (%a, %a, %b) : (memref<4xf32>, memref<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK: @k_reduced(
// CHECK-SAME: tf.aliasing_output = 1 : i32
// CHECK-NOT: tf.aliasing_output
// CHECK: @host(%[[A:[^:]+]]: memref<4xf32>, %[[B:[^:]+]]: memref<4xf32>
// CHECK: @k_reduced (%[[A]], %[[B]])

// RUN: dfx opt --simplify-wrappers %s
// Must stay: the duplicates name different results, so their attributes differ.

func.func private @k(%u: tensor<4xf32> {tf.aliasing_output = 0 : i32}, %w: tensor<4xf32> {tf.aliasing_output = 1 : i32}, %v: tensor<4xf32> {tf.aliasing_output = 2 : i32}) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %s = stablehlo.add %u, %w : tensor<4xf32>
  %q = stablehlo.negate %v : tensor<4xf32>
  return %s, %s, %q : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>) {
  enzymexla.xla_wrapper @k (%a, %a, %b) : (memref<4xf32>, memref<4xf32>, memref<4xf32>) -> ()
  return
}

// CHECK-NOT: @k_reduced
// CHECK: enzymexla.xla_wrapper @k (%[[A:[^,]+]], %[[A]], %{{.*}})

// RUN: dfx opt --simplify-wrappers %s
// Must change: once the first slot is gone only result 0 is left, so tf.aliasing_output may no
// longer name result 1.

func.func private @roots(%idle: tensor<6xf32> {tf.aliasing_output = 0 : i32}, %u: tensor<6xf32> {tf.aliasing_output = 1 : i32}) -> (tensor<6xf32>, tensor<6xf32>) {
  %p = stablehlo.sqrt %u : tensor<6xf32>
  return %idle, %p : tensor<6xf32>, tensor<6xf32>
}
func.func @host(%a: memref<6xf32>, %b: memref<6xf32>) {
  enzymexla.xla_wrapper @roots (%a, %b) : (memref<6xf32>, memref<6xf32>) -> ()
  return
}

// CHECK-NOT: tf.aliasing_output = 1
// CHECK: tf.aliasing_output = 0
// CHECK-NOT: tf.aliasing_output = 1
// CHECK: func.func @host(%{{[^:]+}}: memref<6xf32>, %[[B:[^:]+]]: memref<6xf32>)
// CHECK: enzymexla.xla_wrapper
// CHECK-SAME: (%[[B]])
// CHECK-SAME: : (memref<6xf32>) -> ()
// CHECK-NOT: tf.aliasing_output = 1

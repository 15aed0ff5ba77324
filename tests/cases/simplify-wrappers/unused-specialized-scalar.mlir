// RUN: dfx opt --simplify-wrappers %s
// Must change: the callee never reads the first scalar, so it goes; the other stays last and the
// count drops to one.

func.func private @shift(%u: tensor<6xf32>, %idle: tensor<i64>, %by: tensor<i32>) -> tensor<6xf32> {
  %f = stablehlo.convert %by : (tensor<i32>) -> tensor<f32>
  %wide = stablehlo.broadcast_in_dim %f, dims = [] : (tensor<f32>) -> tensor<6xf32>
  %p = stablehlo.subtract %u, %wide : tensor<6xf32>
  return %p : tensor<6xf32>
}
func.func @host(%a: memref<6xf32>, %seed: i64, %by: i32) {
  enzymexla.xla_wrapper @shift (%a, %seed, %by) <num_specialized = 2> : (memref<6xf32>, i64, i32) -> ()
  return
}

// CHECK: enzymexla.xla_wrapper
// CHECK-SAME: num_specialized = 1
// CHECK-SAME: : (memref<6xf32>, i32) -> ()

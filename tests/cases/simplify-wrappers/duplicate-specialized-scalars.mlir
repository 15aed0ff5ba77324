// RUN: dfx opt --simplify-wrappers %s
// Must change: the first wrapper passes one scalar twice and merges the two, keeping the order. The
// second passes distinct scalars and keeps all three.

func.func private @ramp(%u: tensor<6xf32>, %p: tensor<i32>, %q: tensor<i32>, %r: tensor<i32>) -> tensor<6xf32> {
  %pq = stablehlo.subtract %p, %q : tensor<i32>
  %pqr = stablehlo.multiply %pq, %r : tensor<i32>
  %f = stablehlo.convert %pqr : (tensor<i32>) -> tensor<f32>
  %wide = stablehlo.broadcast_in_dim %f, dims = [] : (tensor<f32>) -> tensor<6xf32>
  %s = stablehlo.add %u, %wide : tensor<6xf32>
  return %s : tensor<6xf32>
}
func.func @host(%a: memref<6xf32>, %i: i32, %j: i32, %k: i32) {
  enzymexla.xla_wrapper @ramp (%a, %i, %j, %i) <num_specialized = 3> : (memref<6xf32>, i32, i32, i32) -> ()
  enzymexla.xla_wrapper @ramp (%a, %i, %j, %k) <num_specialized = 3> : (memref<6xf32>, i32, i32, i32) -> ()
  return
}

// CHECK: @host(%[[A:[^:]+]]: memref<6xf32>, %[[I:[^:]+]]: i32, %[[J:[^:]+]]: i32
// CHECK: enzymexla.xla_wrapper
// CHECK-SAME: (%[[A]], %[[I]], %[[J]])
// CHECK-SAME: num_specialized = 2
// CHECK-SAME: : (memref<6xf32>, i32, i32) -> ()
// CHECK: enzymexla.xla_wrapper
// CHECK-SAME: num_specialized = 3
// CHECK-SAME: : (memref<6xf32>, i32, i32, i32) -> ()

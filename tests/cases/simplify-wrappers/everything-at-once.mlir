// RUN: dfx opt --simplify-wrappers %s
// Must change: one copy loses an unused buffer, a duplicate buffer, an unused scalar and a
// duplicate scalar.

func.func @k(%idle: tensor<4xf32>, %u: tensor<4xf32>, %w: tensor<4xf32>, %spare: tensor<f32>, %p: tensor<f32>, %q: tensor<f32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %s = stablehlo.add %u, %w : tensor<4xf32>
  %f = stablehlo.multiply %p, %q : tensor<f32>
  %wide = stablehlo.broadcast_in_dim %f, dims = [] : (tensor<f32>) -> tensor<4xf32>
  %t = stablehlo.add %s, %wide : tensor<4xf32>
  return %idle, %t, %t : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %b: memref<4xf32>, %x: f32) {
  enzymexla.xla_wrapper @k (%b, %a, %a, %x, %x, %x) <num_specialized = 3> : (memref<4xf32>, memref<4xf32>, memref<4xf32>, f32, f32, f32) -> ()
  return
}

// CHECK: @k_reduced(%[[U:[^:]+]]: tensor<4xf32>, %[[P:[^:]+]]: tensor<f32>)
// CHECK: stablehlo.add %[[U]], %[[U]]
// CHECK: stablehlo.multiply %[[P]], %[[P]]
// CHECK-NOT: @k_reduced_1
// CHECK: @host(%[[A:[^:]+]]: memref<4xf32>, %[[B:[^:]+]]: memref<4xf32>
// CHECK: @k_reduced (%[[A]], %{{[^,]+}}) <num_specialized = 1>

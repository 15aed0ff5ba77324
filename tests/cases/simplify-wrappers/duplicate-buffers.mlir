// RUN: dfx opt --simplify-wrappers %s
// Must change: the first wrapper passes one buffer twice and both results agree, so it passes it
// once. The second passes two buffers and keeps both.

func.func private @product(%u: tensor<6xf32>, %w: tensor<6xf32>) -> (tensor<6xf32>, tensor<6xf32>) {
  %p = stablehlo.multiply %u, %w : tensor<6xf32>
  return %p, %p : tensor<6xf32>, tensor<6xf32>
}
func.func @host(%a: memref<6xf32>, %b: memref<6xf32>) {
  enzymexla.xla_wrapper @product (%a, %a) : (memref<6xf32>, memref<6xf32>) -> ()
  enzymexla.xla_wrapper @product (%a, %b) : (memref<6xf32>, memref<6xf32>) -> ()
  return
}

// CHECK: @host(%[[A:[^:]+]]: memref<6xf32>, %[[B:[^:]+]]: memref<6xf32>
// CHECK: enzymexla.xla_wrapper
// CHECK-SAME: (%[[A]])
// CHECK-SAME: : (memref<6xf32>) -> ()
// CHECK: enzymexla.xla_wrapper
// CHECK-SAME: (%[[A]], %[[B]])
// CHECK-SAME: : (memref<6xf32>, memref<6xf32>) -> ()

// RUN: dfx opt --simplify-wrappers %s
// Must change: the middle buffer is only handed back. The callee is private and every user is a
// wrapper, so it is edited in place and both wrappers follow.

func.func private @decay(%u: tensor<6xf32>, %idle: tensor<6xf32>, %w: tensor<6xf32>) -> (tensor<6xf32>, tensor<6xf32>, tensor<6xf32>) {
  %p = stablehlo.negate %u : tensor<6xf32>
  %q = stablehlo.exponential %w : tensor<6xf32>
  return %p, %idle, %q : tensor<6xf32>, tensor<6xf32>, tensor<6xf32>
}
func.func @host(%a: memref<6xf32>, %b: memref<6xf32>, %c: memref<6xf32>) {
  enzymexla.xla_wrapper @decay (%a, %b, %c) : (memref<6xf32>, memref<6xf32>, memref<6xf32>) -> ()
  enzymexla.xla_wrapper @decay (%c, %a, %b) : (memref<6xf32>, memref<6xf32>, memref<6xf32>) -> ()
  return
}

// CHECK: @decay(%{{[^:]+}}: tensor<6xf32>, %{{[^:]+}}: tensor<6xf32>) -> (tensor<6xf32>, tensor<6xf32>)
// CHECK: @host(%[[A:[^:]+]]: memref<6xf32>, %[[B:[^:]+]]: memref<6xf32>, %[[C:[^:]+]]: memref<6xf32>
// CHECK: enzymexla.xla_wrapper
// CHECK-SAME: (%[[A]], %[[C]])
// CHECK-SAME: : (memref<6xf32>, memref<6xf32>) -> ()
// CHECK: enzymexla.xla_wrapper
// CHECK-SAME: (%[[C]], %[[B]])
// CHECK-SAME: : (memref<6xf32>, memref<6xf32>) -> ()

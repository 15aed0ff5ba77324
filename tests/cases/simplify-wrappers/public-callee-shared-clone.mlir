// RUN: dfx opt --simplify-wrappers %s
// Must change: the public callee keeps its signature, and the two wrappers share one reduced copy
// of it.

func.func @rectify(%idle: tensor<6xf32>, %u: tensor<6xf32>) -> (tensor<6xf32>, tensor<6xf32>) {
  %p = stablehlo.abs %u : tensor<6xf32>
  return %idle, %p : tensor<6xf32>, tensor<6xf32>
}
func.func @host(%a: memref<6xf32>, %b: memref<6xf32>) {
  enzymexla.xla_wrapper @rectify (%a, %b) : (memref<6xf32>, memref<6xf32>) -> ()
  enzymexla.xla_wrapper @rectify (%b, %a) : (memref<6xf32>, memref<6xf32>) -> ()
  return
}

// CHECK: @rectify(%{{[^:]+}}: tensor<6xf32>, %{{[^:]+}}: tensor<6xf32>) -> (tensor<6xf32>, tensor<6xf32>)
// CHECK: @host(%[[A:[^:]+]]: memref<6xf32>, %[[B:[^:]+]]: memref<6xf32>)
// CHECK: enzymexla.xla_wrapper @[[CLONE:[A-Za-z0-9_$.]+]] (%[[B]])
// CHECK-SAME: : (memref<6xf32>) -> ()
// CHECK: enzymexla.xla_wrapper @[[CLONE]] (%[[A]])
// CHECK-SAME: : (memref<6xf32>) -> ()

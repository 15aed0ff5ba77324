// RUN: dfx opt --simplify-wrappers %s
// Must change: the inner wrapper follows its function, in the public callee and in the copy of it.
// That makes the outer scalar unused too.

func.func private @k(%u: tensor<4xf32>, %idle: i32) -> (tensor<4xf32>) {
  %p = stablehlo.negate %u : tensor<4xf32>
  return %p : tensor<4xf32>
}
func.func @outer(%u: tensor<4xf32>, %n: i32) -> (tensor<4xf32>) {
  %m = memref.alloca() : memref<4xf32>
  enzymexla.xla_wrapper @k (%m, %n) <num_specialized = 1> : (memref<4xf32>, i32) -> ()
  %p = stablehlo.negate %u : tensor<4xf32>
  return %p : tensor<4xf32>
}
func.func @host(%a: memref<4xf32>, %n: i32) {
  enzymexla.xla_wrapper @outer (%a, %n) <num_specialized = 1> : (memref<4xf32>, i32) -> ()
  return
}

// CHECK: @outer(
// CHECK: xla_wrapper @k (%{{[^,]+}}) : 
// CHECK: @outer_reduced(
// CHECK: xla_wrapper @k (%{{[^,]+}}) : 
// CHECK: @host
// CHECK: xla_wrapper @outer_reduced (%{{[^,]+}}) : 

// RUN: dfx opt --simplify-wrappers %s
// Must change: a round trip through a pointer to the same type gives the same buffer, so the two
// inputs merge.

func.func private @product(%u: tensor<6xf32>, %w: tensor<6xf32>) -> (tensor<6xf32>, tensor<6xf32>) {
  %p = stablehlo.multiply %u, %w : tensor<6xf32>
  return %p, %p : tensor<6xf32>, tensor<6xf32>
}
func.func @host(%a: memref<6xf32>) {
  %p = "enzymexla.memref2pointer"(%a) : (memref<6xf32>) -> !llvm.ptr
  %again = "enzymexla.pointer2memref"(%p) : (!llvm.ptr) -> memref<6xf32>
  enzymexla.xla_wrapper @product (%a, %again) : (memref<6xf32>, memref<6xf32>) -> ()
  return
}

// CHECK: enzymexla.xla_wrapper
// CHECK-SAME: : (memref<6xf32>) -> ()

// RUN: dfx opt --simplify-wrappers %s
// Must stay: the two halves of one buffer are different data. Each is read, so handing it back
// unchanged does not make it unused.

func.func private @gap(%u: tensor<6xf32>, %w: tensor<6xf32>, %out: tensor<6xf32>) -> (tensor<6xf32>, tensor<6xf32>, tensor<6xf32>) {
  %d = stablehlo.subtract %u, %w : tensor<6xf32>
  return %u, %w, %d : tensor<6xf32>, tensor<6xf32>, tensor<6xf32>
}
func.func @host(%base: memref<12xf32>, %out: memref<6xf32>) {
  %head = memref.subview %base[0] [6] [1] : memref<12xf32> to memref<6xf32, strided<[1]>>
  %tail = memref.subview %base[6] [6] [1] : memref<12xf32> to memref<6xf32, strided<[1], offset: 6>>
  enzymexla.xla_wrapper @gap (%head, %tail, %out) : (memref<6xf32, strided<[1]>>, memref<6xf32, strided<[1], offset: 6>>, memref<6xf32>) -> ()
  return
}

// CHECK: enzymexla.xla_wrapper
// CHECK-SAME: : (memref<{{.*}}>, memref<{{.*}}>, memref<{{.*}}>) -> ()

// RUN: dfx opt --simplify-wrappers %s
// Must stay: a matrix and its transpose start at one address but hold their elements in a different
// order, even when casts give them one type.

func.func private @gap(%u: tensor<3x3xf32>, %w: tensor<3x3xf32>, %out: tensor<3x3xf32>) -> (tensor<3x3xf32>, tensor<3x3xf32>, tensor<3x3xf32>) {
  %d = stablehlo.subtract %u, %w : tensor<3x3xf32>
  return %u, %w, %d : tensor<3x3xf32>, tensor<3x3xf32>, tensor<3x3xf32>
}
func.func @host(%m: memref<3x3xf32>, %out: memref<3x3xf32>) {
  %t = memref.transpose %m (i, j) -> (j, i) : memref<3x3xf32> to memref<3x3xf32, strided<[1, 3]>>
  %rows = memref.cast %m : memref<3x3xf32> to memref<3x3xf32, strided<[?, ?]>>
  %cols = memref.cast %t : memref<3x3xf32, strided<[1, 3]>> to memref<3x3xf32, strided<[?, ?]>>
  enzymexla.xla_wrapper @gap (%rows, %cols, %out) : (memref<3x3xf32, strided<[?, ?]>>, memref<3x3xf32, strided<[?, ?]>>, memref<3x3xf32>) -> ()
  return
}

// CHECK: enzymexla.xla_wrapper
// CHECK-SAME: : (memref<{{.*}}>, memref<{{.*}}>, memref<{{.*}}>) -> ()

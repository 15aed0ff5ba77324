// RUN: dfx opt --hoist-loop-allocations %s
// Must change: the size changes in the loop but is at most 16, so one buffer of 16 serves every tile.

func.func @tiles(%x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  scf.for %i = %c0 to %n step %c16 {
    %length = affine.min affine_map<(i)[n] -> (16, n - i)>(%i)[%n]
    %tile = memref.alloc(%length) : memref<?xf32>
    linalg.fill ins(%x : f32) outs(%tile : memref<?xf32>)
    memref.dealloc %tile : memref<?xf32>
  }
  return
}

// CHECK: memref.alloc
// CHECK: scf.for
// CHECK-NOT: memref.alloc

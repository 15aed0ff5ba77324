// RUN: dfx opt --hoist-loop-allocations %s
// Must change: a tiled matmul exactly as mlir-opt 22 prints it after one-shot bufferization and the
// deallocation pipeline, with that version's spelling of alignment. Both tiles leave both loops.

module {
  func.func @tiled_matmul_relu(%arg0: memref<64x32xf32>, %arg1: memref<32x64xf32>, %arg2: memref<64x64xf32>) -> memref<64x64xf32> {
    %c0 = arith.constant 0 : index
    %c8 = arith.constant 8 : index
    %c64 = arith.constant 64 : index
    %cst = arith.constant 0.000000e+00 : f32
    scf.for %arg3 = %c0 to %c64 step %c8 {
      scf.for %arg4 = %c0 to %c64 step %c8 {
        %subview = memref.subview %arg0[%arg3, 0] [8, 32] [1, 1] : memref<64x32xf32> to memref<8x32xf32, strided<[32, 1], offset: ?>>
        %subview_0 = memref.subview %arg1[0, %arg4] [32, 8] [1, 1] : memref<32x64xf32> to memref<32x8xf32, strided<[64, 1], offset: ?>>
        %alloc = memref.alloc() {alignment = 64 : i64} : memref<8x8xf32>
        linalg.fill ins(%cst : f32) outs(%alloc : memref<8x8xf32>)
        linalg.matmul ins(%subview, %subview_0 : memref<8x32xf32, strided<[32, 1], offset: ?>>, memref<32x8xf32, strided<[64, 1], offset: ?>>) outs(%alloc : memref<8x8xf32>)
        %alloc_1 = memref.alloc() {alignment = 64 : i64} : memref<8x8xf32>
        linalg.map ins(%alloc : memref<8x8xf32>) outs(%alloc_1 : memref<8x8xf32>)
          (%in: f32, %init: f32) {
            %1 = arith.maximumf %in, %cst : f32
            linalg.yield %1 : f32
          }
        %subview_2 = memref.subview %arg2[%arg3, %arg4] [8, 8] [1, 1] : memref<64x64xf32> to memref<8x8xf32, strided<[64, 1], offset: ?>>
        memref.copy %alloc_1, %subview_2 : memref<8x8xf32> to memref<8x8xf32, strided<[64, 1], offset: ?>>
        memref.dealloc %alloc : memref<8x8xf32>
        memref.dealloc %alloc_1 : memref<8x8xf32>
      }
    }
    %0 = bufferization.clone %arg2 : memref<64x64xf32> to memref<64x64xf32>
    return %0 : memref<64x64xf32>
  }
}

// CHECK-COUNT-2: memref.alloc(){{.*}}alignment = 64
// CHECK: scf.for
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: memref.copy
// CHECK: }
// CHECK: }
// CHECK-COUNT-2: memref.dealloc

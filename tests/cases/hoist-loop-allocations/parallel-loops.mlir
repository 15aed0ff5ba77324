// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: iterations of these loops may run at the same time and cannot share a buffer.

func.func @parallel_loops(%data: memref<?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    %buf = memref.alloc() : memref<f32>
    %v = memref.load %data[%i] : memref<?xf32>
    memref.store %v, %buf[] : memref<f32>
    %w = memref.load %buf[] : memref<f32>
    %e = math.exp %w : f32
    memref.store %e, %data[%i] : memref<?xf32>
    memref.dealloc %buf : memref<f32>
  }
  scf.forall (%i) in (%n) {
    %tmp = memref.alloc() : memref<f32>
    %v = memref.load %data[%i] : memref<?xf32>
    memref.store %v, %tmp[] : memref<f32>
    %w = memref.load %tmp[] : memref<f32>
    %l = math.log %w : f32
    memref.store %l, %data[%i] : memref<?xf32>
    memref.dealloc %tmp : memref<f32>
  }
  return
}

// CHECK-NOT: memref.alloc
// CHECK: scf.parallel
// CHECK: memref.alloc(
// CHECK: scf.forall
// CHECK: memref.alloc(

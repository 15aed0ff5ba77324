// RUN: dfx opt --hoist-loop-allocations %s
// Must change: the size is fixed before the loop and the loop is certain to run, so the allocation
// happens in either form.

func.func @invariant_dynamic_size(%x: f32, %len: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %sum = scf.for %i = %c0 to %c5 step %c1 iter_args(%acc = %x) -> f32 {
    %buf = memref.alloc(%len) : memref<?xf32>
    memref.store %acc, %buf[%c0] : memref<?xf32>
    %v = memref.load %buf[%c0] : memref<?xf32>
    %next = arith.addf %v, %x : f32
    memref.dealloc %buf : memref<?xf32>
    scf.yield %next : f32
  }
  return %sum : f32
}

// CHECK: memref.alloc(
// CHECK: scf.for
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: scf.yield
// CHECK: memref.dealloc

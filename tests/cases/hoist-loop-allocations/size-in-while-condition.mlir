// RUN: dfx opt --hoist-loop-allocations %s
// Must change, with no guard: the first region always runs.

func.func @size_in_while_condition(%x: f32, %len: index, %flag: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.while : () -> () {
    %buf = memref.alloc(%len) : memref<?xf32>
    memref.store %x, %buf[%c0] : memref<?xf32>
    memref.dealloc %buf : memref<?xf32>
    scf.condition(%flag)
  } do {
    scf.yield
  }
  return
}

// CHECK-NOT: arith.select
// CHECK: memref.alloc(
// CHECK-NEXT: scf.while
// CHECK-NOT: memref.dealloc
// CHECK: scf.yield
// CHECK: memref.dealloc

// RUN: dfx opt --hoist-loop-allocations %s
// Must change, with a guard: the size counts only if the loop runs.

func.func @guarded_by_trip_count(%x: f32, %n: index, %len: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %buf = memref.alloc(%len) : memref<?xf32>
    memref.store %x, %buf[%c0] : memref<?xf32>
    memref.dealloc %buf : memref<?xf32>
  }
  return
}

// CHECK: %[[RUNS:.*]] = arith.cmpi slt
// CHECK: %[[SIZE:.*]] = arith.select %[[RUNS]]
// CHECK: memref.alloc(%[[SIZE]])
// CHECK: scf.for
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: {{^    [}]}}
// CHECK-NEXT: memref.dealloc

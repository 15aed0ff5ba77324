// RUN: dfx opt --hoist-loop-allocations %s
// Must change: a pair of a static size may run where it would not have.

func.func @under_condition(%x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %odd = arith.index_cast %i : index to i1
    scf.if %odd {
      %buf = memref.alloc() : memref<8xf32>
      memref.store %x, %buf[%c0] : memref<8xf32>
      memref.dealloc %buf : memref<8xf32>
    }
  }
  return
}

// CHECK: memref.alloc(
// CHECK: scf.for
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: {{^    [}]}}
// CHECK-NEXT: memref.dealloc

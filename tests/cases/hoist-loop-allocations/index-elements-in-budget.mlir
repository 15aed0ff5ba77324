// RUN: dfx opt --hoist-loop-allocations=max-hoisted-bytes=64 %s
// Must change: 8 indices take 64 bytes.

func.func @index_elements_in_budget(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %buf = memref.alloc() : memref<8xindex>
    memref.store %i, %buf[%c0] : memref<8xindex>
    memref.dealloc %buf : memref<8xindex>
  }
  return
}

// CHECK: memref.alloc(
// CHECK: scf.for
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: {{^    [}]}}
// CHECK-NEXT: memref.dealloc

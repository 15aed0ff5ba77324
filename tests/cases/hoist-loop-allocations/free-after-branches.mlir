// RUN: dfx opt --hoist-loop-allocations %s
// Must change: both ways lead to the one free.

func.func @free_after_branches(%x: f32, %n: index, %flag: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    scf.execute_region {
      %buf = memref.alloc() : memref<8xf32>
      cf.cond_br %flag, ^use, ^end
    ^use:
      memref.store %x, %buf[%c0] : memref<8xf32>
      cf.br ^end
    ^end:
      memref.dealloc %buf : memref<8xf32>
      scf.yield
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

// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: the free post-dominates the allocation, but a cycle keeps two buffers alive.

func.func private @more() -> i1
func.func @allocated_again_before_free(%x: f32, %n: index, %data: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    scf.execute_region {
      cf.br ^again(%data : memref<?xf32>)
    ^again(%old: memref<?xf32>):
      %buf = memref.alloc() : memref<8xf32>
      memref.store %x, %buf[%c0] : memref<8xf32>
      memref.copy %old, %data : memref<?xf32> to memref<?xf32>
      %any = memref.cast %buf : memref<8xf32> to memref<?xf32>
      %more = func.call @more() : () -> i1
      cf.cond_br %more, ^again(%any : memref<?xf32>), ^end
    ^end:
      memref.dealloc %buf : memref<8xf32>
      scf.yield
    }
  }
  return
}

// CHECK-NOT: memref.alloc(
// CHECK: scf.for
// CHECK: memref.alloc(

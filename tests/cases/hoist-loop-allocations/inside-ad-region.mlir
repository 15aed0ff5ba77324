// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: outside the region the buffer would have no shadow.

func.func @inside_ad_region(%x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %d = enzyme.fwddiff_region(%x, %x) {
    ^bb0(%v: f32):
      %buf = memref.alloc() : memref<8xf32>
      memref.store %v, %buf[%c0] : memref<8xf32>
      %w = memref.load %buf[%c0] : memref<8xf32>
      memref.dealloc %buf : memref<8xf32>
      enzyme.yield %w : f32
    } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  }
  return
}

// CHECK-NOT: memref.alloc(
// CHECK: enzyme.fwddiff_region
// CHECK: memref.alloc(

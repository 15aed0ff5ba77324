// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: a buffer made outside the region is a constant capture with no shadow, so the
// derivative that passes through this one would be lost.

func.func @heap_buffer_holds_active(%x: f32, %dx: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %tmp = memref.alloc() : memref<f32>
    %s = math.sin %a : f32
    memref.store %s, %tmp[] : memref<f32>
    %v = memref.load %tmp[] : memref<f32>
    %r = arith.mulf %v, %a : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-NOT: memref.alloc
// CHECK: enzyme.fwddiff_region
// CHECK: memref.alloc

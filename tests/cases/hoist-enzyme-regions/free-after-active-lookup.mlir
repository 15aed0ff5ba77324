// RUN: dfx opt --hoist-enzyme-regions %s
// The table holds constants and is built outside. The free stays after the load whose index is active.

func.func @free_after_active_lookup(%x: f32, %dx: f32, %k: f32) -> f32 {
  %grad = enzyme.autodiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %table = memref.alloc() : memref<16xf32>
    linalg.fill ins(%k : f32) outs(%table : memref<16xf32>)
    %n = arith.fptoui %a : f32 to i4
    %i = arith.index_castui %n : i4 to index
    %v = memref.load %table[%i] : memref<16xf32>
    memref.dealloc %table : memref<16xf32>
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_active>], ret_activity = [#enzyme.activity<enzyme_activenoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @free_after_active_lookup(
// CHECK: memref.alloc
// CHECK: linalg.fill
// CHECK-NOT: memref.dealloc
// CHECK: enzyme.autodiff_region
// CHECK: memref.load
// CHECK: memref.dealloc

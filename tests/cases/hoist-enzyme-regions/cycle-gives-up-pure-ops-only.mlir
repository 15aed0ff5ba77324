// RUN: dfx opt --hoist-enzyme-regions %s
// The sine is the same in each turn and leaves. The store, the load and the allocation would run once instead
// of often.

func.func @cycle_gives_up_pure_ops_only(%x: f32, %dx: f32, %cell: memref<f32>, %k: f32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    cf.br ^turn(%a : f32)
  ^turn(%p: f32):
    %s = math.sin %k : f32
    %own = memref.alloc() : memref<f32>
    %v = memref.load %cell[] : memref<f32>
    %n = arith.addf %v, %s : f32
    memref.store %n, %cell[] : memref<f32>
    %q = arith.addf %p, %n : f32
    %more = arith.cmpf olt, %q, %k : f32
    cf.cond_br %more, ^turn(%q : f32), ^end
  ^end:
    enzyme.yield %q : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @cycle_gives_up_pure_ops_only(
// CHECK: math.sin
// CHECK-NOT: memref.
// CHECK: enzyme.fwddiff_region
// CHECK: memref.alloc
// CHECK: memref.load
// CHECK: memref.store

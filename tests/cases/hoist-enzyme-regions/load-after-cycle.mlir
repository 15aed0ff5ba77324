// RUN: dfx opt --hoist-enzyme-regions %s
// The cycle may never end, so the load and the division after it stay. The load before it and the sine after
// it leave.

func.func @load_after_cycle(%x: f32, %dx: f32, %cell: memref<f32>, %n: i32, %d: i32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %early = memref.load %cell[] : memref<f32>
    cf.br ^spin
  ^spin:
    %nan = arith.cmpf uno, %a, %a : f32
    cf.cond_br %nan, ^spin, ^end
  ^end:
    %s = math.sin %early : f32
    %v = memref.load %cell[] : memref<f32>
    %q = arith.divsi %n, %d : i32
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @load_after_cycle(
// CHECK: memref.load
// CHECK: math.sin
// CHECK-NOT: memref.load
// CHECK-NOT: arith.divsi
// CHECK: enzyme.fwddiff_region
// CHECK: memref.load
// CHECK: arith.divsi

// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: the loop may never end, and may be all that keeps the load from running.

func.func @load_after_while(%x: f32, %dx: f32, %cell: memref<f32>) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    scf.while : () -> () {
      %nan = arith.cmpf uno, %a, %a : f32
      scf.condition(%nan)
    } do {
      scf.yield
    }
    %v = memref.load %cell[] : memref<f32>
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @load_after_while(
// CHECK-NOT: memref.load
// CHECK: enzyme.fwddiff_region
// CHECK: memref.load

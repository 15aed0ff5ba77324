// RUN: dfx opt --hoist-enzyme-regions %s
// Neither loop may end. The first passes nothing and leaves; the second would keep the store from happening.

func.func @endless_loop_after_store(%x: f32, %dx: f32, %cell: memref<f32>, %first: i1, %second: i1) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    scf.while : () -> () {
      scf.condition(%first)
    } do {
      scf.yield
    }
    memref.store %a, %cell[] : memref<f32>
    scf.while : () -> () {
      scf.condition(%second)
    } do {
      scf.yield
    }
    enzyme.yield %a : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @endless_loop_after_store(
// CHECK: scf.while
// CHECK-NOT: scf.while
// CHECK: enzyme.fwddiff_region
// CHECK: memref.store
// CHECK: scf.while

// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: the loop stays, but it ends.

func.func @load_after_counted_loop(%x: f32, %dx: f32, %cell: memref<f32>, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %p = scf.for %i = %c0 to %n step %c1 iter_args(%q = %a) -> f32 {
      %s = math.sin %q : f32
      scf.yield %s : f32
    }
    %v = memref.load %cell[] : memref<f32>
    %r = arith.mulf %p, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @load_after_counted_loop(
// CHECK: memref.load
// CHECK: enzyme.fwddiff_region
// CHECK: scf.for

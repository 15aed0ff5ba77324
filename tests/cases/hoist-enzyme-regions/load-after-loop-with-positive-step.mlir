// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: the step is at least 1, so the loop that stays ends, and the load may pass it.

func.func @positive_step(%x: f32, %dx: f32, %n: index, %wanted: index, %cell: memref<f32>) -> f32 {
  %c1 = arith.constant 1 : index
  %step = arith.maxsi %wanted, %c1 : index
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %power = scf.for %i = %c1 to %n step %step iter_args(%p = %a) -> f32 {
      %q = arith.mulf %p, %a : f32
      scf.yield %q : f32
    }
    %v = memref.load %cell[] : memref<f32>
    %r = arith.mulf %power, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK: memref.load
// CHECK-NEXT: enzyme.fwddiff_region

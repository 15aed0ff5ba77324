// RUN: dfx opt --hoist-enzyme-regions %s
// The load leaves the inner region, but not the scf.if around it.

func.func @region_under_condition(%x: f32, %dx: f32, %cell: memref<f32>, %flag: i1) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %w = scf.if %flag -> f32 {
      %d = enzyme.fwddiff_region(%a, %dx) {
      ^bb0(%b: f32):
        %v = memref.load %cell[] : memref<f32>
        %r = arith.mulf %b, %v : f32
        enzyme.yield %r : f32
      } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
      scf.yield %d : f32
    } else {
      scf.yield %a : f32
    }
    enzyme.yield %w : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @region_under_condition(
// CHECK-NOT: memref.load
// CHECK: enzyme.fwddiff_region
// CHECK: scf.if
// CHECK: memref.load
// CHECK: enzyme.fwddiff_region

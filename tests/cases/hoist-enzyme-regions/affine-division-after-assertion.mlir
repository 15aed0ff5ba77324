// RUN: dfx opt --hoist-enzyme-regions %s
// An affine division by a value must stay behind the assertion that may guard it. One by a constant must move.

func.func @affine_division(%x: f32, %dx: f32, %n: index) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %ok = arith.cmpf ogt, %a, %x : f32
    cf.assert %ok, "too small"
    %share = affine.apply affine_map<()[s] -> (100 floordiv s)>()[%n]
    %parts:2 = affine.delinearize_index %n into (4, %n) : index, index
    %tile = affine.min affine_map<()[s] -> (s floordiv 4, 8)>()[%n]
    enzyme.yield %a : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK: affine.min
// CHECK-NEXT: enzyme.fwddiff_region
// CHECK: cf.assert
// CHECK-NEXT: affine.apply
// CHECK-NEXT: affine.delinearize_index

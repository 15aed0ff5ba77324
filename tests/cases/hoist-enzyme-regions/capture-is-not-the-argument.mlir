// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: %x used directly is a constant of the derivative although it also feeds %a. The
// gradient of a / x is 1 / x; that of a / a is 0.

func.func @capture_is_not_the_argument(%x: f32, %dx: f32) -> f32 {
  %grad = enzyme.autodiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %r = arith.divf %a, %x : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_active>], ret_activity = [#enzyme.activity<enzyme_activenoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK: @capture_is_not_the_argument(%[[X:[^:]+]]: f32
// CHECK: enzyme.autodiff_region
// CHECK: ^bb{{[0-9]+}}(%[[A:[^:]+]]: f32
// CHECK: arith.divf %[[A]], %[[X]] :

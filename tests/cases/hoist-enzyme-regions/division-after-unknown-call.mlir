// RUN: dfx opt --hoist-enzyme-regions %s
// The call may abort, so the signed division stays. The unsigned one has a divisor that is never zero, and
// leaves.

func.func private @check(i32)

func.func @division_after_unknown_call(%x: f32, %dx: f32, %n: i32, %d: i32) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    func.call @check(%d) : (i32) -> ()
    %q = arith.divsi %n, %d : i32
    %one = arith.constant 1 : i32
    %safe = arith.maxui %d, %one : i32
    %u = arith.divui %n, %safe : i32
    %v = arith.sitofp %u : i32 to f32
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-LABEL: func.func @division_after_unknown_call(
// CHECK-NOT: arith.divsi
// CHECK: arith.divui
// CHECK: enzyme.fwddiff_region
// CHECK: call @check
// CHECK: arith.divsi

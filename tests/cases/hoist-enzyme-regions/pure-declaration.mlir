// RUN: dfx opt --hoist-enzyme-regions %s
// Must change: the declaration touches no memory and always returns, and its operand is a capture.

llvm.func @cos(f64) -> f64 attributes {memory_effects = #llvm.memory_effects<other = none, argMem = none, inaccessibleMem = none, errnoMem = none, targetMem0 = none, targetMem1 = none>, no_unwind, will_return}
func.func @waves(%x: f64, %dx: f64, %phase: f64) -> f64 {
  %slope = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f64):
    %scale = llvm.call @cos(%phase) : (f64) -> f64
    %wave = llvm.call @cos(%a) : (f64) -> f64
    %product = arith.mulf %wave, %scale : f64
    enzyme.yield %product : f64
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f64, f64) -> f64
  return %slope : f64
}

// CHECK: llvm.call @cos(%arg2)
// CHECK: enzyme.fwddiff_region

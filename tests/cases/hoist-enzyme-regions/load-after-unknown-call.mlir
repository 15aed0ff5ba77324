// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: the callee has no body and is handed the pointer, so it may change what the load
// reads.

llvm.func @record(!llvm.ptr, f32)
func.func @load_after_unknown_call(%x: f32, %dx: f32, %p: !llvm.ptr) -> f32 {
  %grad = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    llvm.call @record(%p, %a) : (!llvm.ptr, f32) -> ()
    %v = llvm.load %p : !llvm.ptr -> f32
    %r = arith.mulf %a, %v : f32
    enzyme.yield %r : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %grad : f32
}

// CHECK-NOT: llvm.load
// CHECK: llvm.call
// CHECK: llvm.load

// RUN: dfx opt %s --hoist-enzyme-regions | filecheck %s
// The tensor is the buffer, so the load must stay behind the write.

func.func @f(%x: f32, %dx: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %l = memref.alloc() : memref<8xf32>
  %t = bufferization.to_tensor %l restrict writable : memref<8xf32> to tensor<8xf32>
  %r = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %sp = tensor.splat %a : tensor<8xf32>
    %w = bufferization.materialize_in_destination %sp in %t : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xf32>
    %T = memref.load %l[%c0] : memref<8xf32>
    enzyme.yield %a : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %r : f32
}

// CHECK: materialize_in_destination
// CHECK-NEXT: memref.load

// RUN: dfx opt --hoist-enzyme-regions %s
// Must stay: the op is pure, but its buffer receives active data and so needs a shadow.

func.func @buffer_of_a_tensor(%x: f32, %dx: f32, %t: tensor<f32>) -> f32 {
  %slope = enzyme.fwddiff_region(%x, %dx) {
  ^bb0(%a: f32):
    %m = "bufferization.to_buffer"(%t) : (tensor<f32>) -> memref<f32>
    memref.store %a, %m[] : memref<f32>
    %v = memref.load %m[] : memref<f32>
    enzyme.yield %v : f32
  } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}> : (f32, f32) -> f32
  return %slope : f32
}

// CHECK: enzyme.fwddiff_region
// CHECK: bufferization.to_buffer

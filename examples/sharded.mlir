util.global private @weights = #flow.parameter.named<"model"::"w"> : tensor<4xf32>
util.func public @main(%view: !hal.buffer_view, %wide: i1) -> !hal.buffer_view {
  %c16 = arith.constant 16 : index
  %c48 = arith.constant 48 : index
  %x = hal.tensor.import on(#hal.device.promise<@cpu>) %view : !hal.buffer_view -> tensor<4xf32>
  %w = util.global.load @weights : tensor<4xf32>
  %gate = math.tanh %w : tensor<4xf32>
  %moved = flow.tensor.transfer %x : tensor<4xf32> to #hal.device.promise<@gpu>
  %tile = arith.select %wide, %c48, %c16 : index
  %y = flow.dispatch @e::@k(%moved, %gate, %tile) : (tensor<4xf32>, tensor<4xf32>, index) -> tensor<4xf32>
  %out = hal.tensor.export %y : tensor<4xf32> -> !hal.buffer_view
  util.return %out : !hal.buffer_view
}

// Causal attention over 512 tokens with the scores spelled out, as linalg on tensors.
#rows = affine_map<(h, i, j) -> (h, i, j)>
func.func @main(%q: tensor<2x512x16xf32>, %k: tensor<2x16x512xf32>, %v: tensor<2x512x16xf32>) -> tensor<2x512x16xf32> {
  %zero = arith.constant 0.0 : f32
  %far = arith.constant -1.0e9 : f32
  %square = tensor.empty() : tensor<2x512x512xf32>
  %start = linalg.fill ins(%zero : f32) outs(%square : tensor<2x512x512xf32>) -> tensor<2x512x512xf32>
  %scores = linalg.batch_matmul ins(%q, %k : tensor<2x512x16xf32>, tensor<2x16x512xf32>)
                                outs(%start : tensor<2x512x512xf32>) -> tensor<2x512x512xf32>
  %masked = linalg.generic {indexing_maps = [#rows, #rows], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%scores : tensor<2x512x512xf32>) outs(%square : tensor<2x512x512xf32>) {
  ^bb0(%score: f32, %out: f32):
    %i = linalg.index 1 : index
    %j = linalg.index 2 : index
    %is_past = arith.cmpi ule, %j, %i : index
    %kept = arith.select %is_past, %score, %far : f32
    linalg.yield %kept : f32
  } -> tensor<2x512x512xf32>
  %weights = linalg.softmax dimension(2) ins(%masked : tensor<2x512x512xf32>)
                            outs(%square : tensor<2x512x512xf32>) -> tensor<2x512x512xf32>
  %narrow = tensor.empty() : tensor<2x512x16xf32>
  %sum = linalg.fill ins(%zero : f32) outs(%narrow : tensor<2x512x16xf32>) -> tensor<2x512x16xf32>
  %result = linalg.batch_matmul ins(%weights, %v : tensor<2x512x512xf32>, tensor<2x512x16xf32>)
                                outs(%sum : tensor<2x512x16xf32>) -> tensor<2x512x16xf32>
  return %result : tensor<2x512x16xf32>
}

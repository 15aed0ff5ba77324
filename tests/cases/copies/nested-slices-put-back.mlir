// RUN: dfx opt --flatten-slices --join-in-place %s | filecheck %s
// As torch has `cat([cache[1, :200], row])` and `cache[1, 200] = row`. Only the row moves, and the join is a slice.

// CHECK-LABEL: @step
// CHECK-NOT: tensor.extract_slice
// CHECK: %[[NEW:.+]] = tensor.insert_slice {{.+}}[1, 200, 0] [1, 1, 8]
// CHECK: tensor.extract_slice %[[NEW]][1, 0, 0] [1, 201, 8]
// CHECK-NOT: tensor.concat
// CHECK: return %[[NEW]]
func.func @step(%cache: tensor<4x256x8xf32>, %row: tensor<1x8xf32>) -> (tensor<4x256x8xf32>, tensor<201x8xf32>) {
  %layer = tensor.extract_slice %cache[1, 0, 0] [1, 256, 8] [1, 1, 1] : tensor<4x256x8xf32> to tensor<256x8xf32>
  %past = tensor.extract_slice %layer[0, 0] [200, 8] [1, 1] : tensor<256x8xf32> to tensor<200x8xf32>
  %both = tensor.concat dim(0) %past, %row : (tensor<200x8xf32>, tensor<1x8xf32>) -> tensor<201x8xf32>
  %longer = tensor.insert_slice %row into %layer[200, 0] [1, 8] [1, 1] : tensor<1x8xf32> into tensor<256x8xf32>
  %new = tensor.insert_slice %longer into %cache[1, 0, 0] [1, 256, 8] [1, 1, 1] : tensor<256x8xf32> into tensor<4x256x8xf32>
  return %new, %both : tensor<4x256x8xf32>, tensor<201x8xf32>
}

// RUN: dfx opt --join-in-place %s | filecheck %s
// A join is a slice of the cache only if the same row is stored just after the rows so far, and the cache can be updated
// first without a copy.

// CHECK-LABEL: @dynamic_length
// CHECK: %[[NEW:.+]] = tensor.insert_slice
// CHECK: tensor.extract_slice %[[NEW]][0, 0]
// CHECK-NOT: tensor.concat
func.func @dynamic_length(%x: tensor<?x8xf32>, %row: tensor<1x8xf32>, %n: index) -> (tensor<?x8xf32>, tensor<?x8xf32>) {
  %past = tensor.extract_slice %x[0, 0] [%n, 8] [1, 1] : tensor<?x8xf32> to tensor<?x8xf32>
  %both = tensor.concat dim(0) %past, %row : (tensor<?x8xf32>, tensor<1x8xf32>) -> tensor<?x8xf32>
  %new = tensor.insert_slice %row into %x[%n, 0] [1, 8] [1, 1] : tensor<1x8xf32> into tensor<?x8xf32>
  return %new, %both : tensor<?x8xf32>, tensor<?x8xf32>
}

// CHECK-LABEL: @stored_elsewhere
// CHECK: tensor.concat
func.func @stored_elsewhere(%x: tensor<?x8xf32>, %row: tensor<1x8xf32>, %n: index, %m: index) -> (tensor<?x8xf32>, tensor<?x8xf32>) {
  %past = tensor.extract_slice %x[0, 0] [%n, 8] [1, 1] : tensor<?x8xf32> to tensor<?x8xf32>
  %both = tensor.concat dim(0) %past, %row : (tensor<?x8xf32>, tensor<1x8xf32>) -> tensor<?x8xf32>
  %new = tensor.insert_slice %row into %x[%m, 0] [1, 8] [1, 1] : tensor<1x8xf32> into tensor<?x8xf32>
  return %new, %both : tensor<?x8xf32>, tensor<?x8xf32>
}

// CHECK-LABEL: @stored_transposed
// CHECK: tensor.concat
func.func @stored_transposed(%x: tensor<64x2xf32>, %rows: tensor<2x2xf32>) -> (tensor<64x2xf32>, tensor<12x2xf32>) {
  %past = tensor.extract_slice %x[0, 0] [10, 2] [1, 1] : tensor<64x2xf32> to tensor<10x2xf32>
  %empty = tensor.empty() : tensor<2x2xf32>
  %turned = linalg.transpose ins(%rows : tensor<2x2xf32>) outs(%empty : tensor<2x2xf32>) permutation = [1, 0]
  %both = tensor.concat dim(0) %past, %rows : (tensor<10x2xf32>, tensor<2x2xf32>) -> tensor<12x2xf32>
  %new = tensor.insert_slice %turned into %x[10, 0] [2, 2] [1, 1] : tensor<2x2xf32> into tensor<64x2xf32>
  return %new, %both : tensor<64x2xf32>, tensor<12x2xf32>
}

// CHECK-LABEL: @stored_after_an_assertion
// CHECK: tensor.concat
func.func @stored_after_an_assertion(%x: tensor<?x8xf32>, %row: tensor<1x8xf32>, %n: index, %fits: i1) -> (tensor<?x8xf32>, tensor<?x8xf32>) {
  %past = tensor.extract_slice %x[0, 0] [%n, 8] [1, 1] : tensor<?x8xf32> to tensor<?x8xf32>
  %both = tensor.concat dim(0) %past, %row : (tensor<?x8xf32>, tensor<1x8xf32>) -> tensor<?x8xf32>
  cf.assert %fits, "the cache is full"
  %new = tensor.insert_slice %row into %x[%n, 0] [1, 8] [1, 1] : tensor<1x8xf32> into tensor<?x8xf32>
  return %new, %both : tensor<?x8xf32>, tensor<?x8xf32>
}

// CHECK-LABEL: @old_cache_returned
// CHECK: tensor.concat
func.func @old_cache_returned(%x: tensor<?x8xf32>, %row: tensor<1x8xf32>, %n: index) -> (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>) {
  %past = tensor.extract_slice %x[0, 0] [%n, 8] [1, 1] : tensor<?x8xf32> to tensor<?x8xf32>
  %both = tensor.concat dim(0) %past, %row : (tensor<?x8xf32>, tensor<1x8xf32>) -> tensor<?x8xf32>
  %new = tensor.insert_slice %row into %x[%n, 0] [1, 8] [1, 1] : tensor<1x8xf32> into tensor<?x8xf32>
  return %new, %both, %x : tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>
}

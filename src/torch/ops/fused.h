// Autograd for our own fused ops, samebits::attention and samebits::recur.
#pragma once

#include "torch/support/call.h"

namespace samebits::bridge {

// Whether the fused ops can take these, which must be of that type. torch.func, forward-mode
// gradients and tensor subclasses need ops that PyTorch knows.
bool can_fuse(at::ArrayRef<Tensor> tensors, at::ScalarType type = at::kFloat);

struct AttentionOptions {
  bool causal;
  double scale;
  double dropout;
  std::int64_t dropout_key;
  Tensor stored_key;  // holds the key instead, in a CUDA graph
  // Set under numerics 2, where a bias up to this excludes its key.
  std::optional<double> exclusion_limit;
};

// The tensors have four dimensions, and the optional bias is expanded to its full size.
Tensor fused_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias,
                       const AttentionOptions& options);
// The same from PyTorch's ops, and so differentiable to any order. `factors` are dropout's.
Tensor unfused_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias,
                         const AttentionOptions& options, const Tensor& factors);
// Zero or the scale for each attention weight, as the fused op draws them.
Tensor attention_dropout_factors(const Tensor& q, const Tensor& k, const AttentionOptions& options);

// One direction of one layer. c is undefined for a GRU, and the bias is optional.
struct RecurrentInputs {
  Tensor input_gates;
  Tensor h;
  Tensor c;
  Tensor weight;
  Tensor bias;
  std::vector<std::int64_t> batch_sizes;
  bool reverse;
};

// Each returns the output, h and c. `projection` is optional.
Results fused_recurrence(const RecurrentInputs& inputs);
Results unfused_recurrence(const RecurrentInputs& inputs, const Tensor& projection = {});

}  // namespace samebits::bridge

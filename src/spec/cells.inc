// One hidden unit of one recurrent step: pointwise functions with several results.
// The forward cells round as the same formulas do when written with PyTorch's pointwise ops.

// in: four gates from the input, four from the state, h, c.
// out: h, c, and for the backward pass the four gates, the old c, tanh(c), the old h.
template <class V>
SAMEBITS_INLINE void lstm(const V* in, V* out) {
  const V input = sigmoid(in[0] + in[4]);
  const V forget = sigmoid(in[1] + in[5]);
  const V candidate = tanh(in[2] + in[6]);
  const V output = sigmoid(in[3] + in[7]);
  const V c = forget * in[9] + input * candidate;
  const V squashed = tanh(c);
  const V results[] = {output * squashed, c,    input, forget, candidate, output, in[9],
                       squashed,          in[8]};
  for (const V& result : results) *out++ = result;
}

// in: the gradients of the step's output, h and c, then the first six values that `lstm` saved.
// out: the four gates' gradients, and the old c's.
template <class V>
SAMEBITS_INLINE void lstm_gradient(const V* in, V* out) {
  const V input = in[3], forget = in[4], candidate = in[5], output = in[6];
  const V old_c = in[7], squashed = in[8];
  const V d_h = in[0] + in[1];
  const V d_c = in[2] + tanh_gradient(d_h * output, squashed);
  out[0] = sigmoid_gradient(d_c * candidate, input);
  out[1] = sigmoid_gradient(d_c * old_c, forget);
  out[2] = tanh_gradient(d_c * input, candidate);
  out[3] = sigmoid_gradient(d_h * squashed, output);
  out[4] = d_c * forget;
}

// in: three gates from the input, three from the state, h.
// out: h, and for the backward pass the three gates, the state's third gate, the old h.
template <class V>
SAMEBITS_INLINE void gru(const V* in, V* out) {
  const V reset = sigmoid(in[0] + in[3]);
  const V update = sigmoid(in[1] + in[4]);
  const V candidate = tanh(in[2] + reset * in[5]);
  const V h = (in[6] - candidate) * update + candidate;
  const V results[] = {h, reset, update, candidate, in[5], in[6]};
  for (const V& result : results) *out++ = result;
}

// in: the gradients of the step's output and h, then the five values that `gru` saved.
// out: the gradients of the input's three gates, of the state's three, and the old h's direct one.
template <class V>
SAMEBITS_INLINE void gru_gradient(const V* in, V* out) {
  const V reset = in[2], update = in[3], candidate = in[4], from_state = in[5], old_h = in[6];
  const V d_h = in[0] + in[1];
  const V d_candidate = tanh_gradient(d_h * (V(1) - update), candidate);
  out[0] = out[3] = sigmoid_gradient(d_candidate * from_state, reset);
  out[1] = out[4] = sigmoid_gradient(d_h * (old_h - candidate), update);
  out[2] = d_candidate;
  out[5] = d_candidate * reset;
  out[6] = d_h * update;
}

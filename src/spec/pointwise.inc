// The pointwise functions, one for each row of the tables in map.h.
// V is float, double or a vector of either. Truth is 1 or 0.

#define SAMEBITS_POINTWISE \
  template <class V>       \
  SAMEBITS_INLINE V

template <class V, class Mask>
SAMEBITS_INLINE V truth(Mask mask) {
  return select(mask, V(1), V(0));
}

// Arithmetic

SAMEBITS_POINTWISE identity(V x) { return x; }
SAMEBITS_POINTWISE negate(V x) { return -x; }
SAMEBITS_POINTWISE sign(V x) { return truth<V>(x > V(0)) - truth<V>(x < V(0)); }
SAMEBITS_POINTWISE fraction(V x) { return x - trunc(x); }
SAMEBITS_POINTWISE reciprocal(V x) { return V(1) / x; }
SAMEBITS_POINTWISE rsqrt(V x) { return V(1) / sqrt(x); }
SAMEBITS_POINTWISE square(V x) { return x * x; }
SAMEBITS_POINTWISE cube(V x) { return x * x * x; }
SAMEBITS_POINTWISE add(V a, V b) { return a + b; }
SAMEBITS_POINTWISE multiply(V a, V b) { return a * b; }
SAMEBITS_POINTWISE divide(V a, V b) { return a / b; }
SAMEBITS_POINTWISE trunc_divide(V a, V b) { return trunc(a / b); }
SAMEBITS_POINTWISE add_scaled(V a, V b, V alpha) { return fma(alpha, b, a); }
SAMEBITS_POINTWISE multiply_twice(V a, V b, V c) { return a * b * c; }
SAMEBITS_POINTWISE addcmul(V x, V a, V b, V value) { return fma(value * a, b, x); }
SAMEBITS_POINTWISE addcdiv(V x, V a, V b, V value) { return x + value * a / b; }

SAMEBITS_POINTWISE lerp(V from, V to, V weight) {
  const auto near_start = abs(weight) < V(0.5F);
  return fma(select(near_start, weight, weight - V(1)), to - from, select(near_start, from, to));
}

// Order. A NaN's sign bit counts as clear.

SAMEBITS_POINTWISE with_sign(V x, V from) { return copysign(x, select(is_nan(from), V(1), from)); }
SAMEBITS_POINTWISE sign_bit(V x) { return truth<V>(with_sign(V(1), x) < V(0)); }
SAMEBITS_POINTWISE equal(V a, V b) { return truth<V>(a == b); }
SAMEBITS_POINTWISE not_equal(V a, V b) { return truth<V>(!(a == b)); }
SAMEBITS_POINTWISE less(V a, V b) { return truth<V>(a < b); }
SAMEBITS_POINTWISE less_equal(V a, V b) { return truth<V>(a <= b); }
SAMEBITS_POINTWISE greater(V a, V b) { return truth<V>(a > b); }
SAMEBITS_POINTWISE greater_equal(V a, V b) { return truth<V>(a >= b); }

// -0 is below +0, and a NaN is passed on.
SAMEBITS_POINTWISE maximum(V a, V b) {
  return select(a > b || is_nan(a) || (a == b && copysign(V(1), b) < V(0)), a, b);
}
SAMEBITS_POINTWISE minimum(V a, V b) { return -maximum(-a, -b); }
SAMEBITS_POINTWISE clamp(V x, V low, V high) { return minimum(maximum(x, low), high); }

SAMEBITS_POINTWISE nan_to_num(V x, V nan, V high, V low) {
  const V finite = select(x == V(kInfinity), high, select(x == V(-kInfinity), low, x));
  return select(is_nan(x), nan, finite);
}

// Activations. A gradient takes the incoming gradient `g` first.

SAMEBITS_POINTWISE relu(V x) { return select(x <= V(0), V(0), x); }
SAMEBITS_POINTWISE threshold(V x, V limit, V value) { return select(x <= limit, value, x); }
SAMEBITS_POINTWISE threshold_gradient(V g, V x, V limit) { return select(x <= limit, V(0), g); }
SAMEBITS_POINTWISE leaky_relu(V x, V slope) { return select(x > V(0), x, x * slope); }
SAMEBITS_POINTWISE leaky_relu_gradient(V g, V x, V slope) { return select(x > V(0), g, g * slope); }
SAMEBITS_POINTWISE prelu_slope_gradient(V g, V x) { return select(x > V(0), V(0), x * g); }
SAMEBITS_POINTWISE hardshrink(V x, V width) { return select(abs(x) <= width, V(0), x); }
SAMEBITS_POINTWISE shrink_gradient(V g, V x, V width) { return select(abs(x) <= width, V(0), g); }
SAMEBITS_POINTWISE hardsigmoid(V x) { return clamp(x + V(3), V(0), V(6)) / V(6); }
SAMEBITS_POINTWISE hardswish(V x) { return x * clamp(x + V(3), V(0), V(6)) / V(6); }
SAMEBITS_POINTWISE hardsigmoid_gradient(V g, V x) { return select(abs(x) < V(3), g / V(6), V(0)); }
SAMEBITS_POINTWISE sigmoid_gradient(V g, V y) { return g * (V(1) - y) * y; }
SAMEBITS_POINTWISE tanh_gradient(V g, V y) { return g * fma(-y, y, V(1)); }

SAMEBITS_POINTWISE softshrink(V x, V width) {
  return select(abs(x) <= width, V(0), x - copysign(width, x));
}
SAMEBITS_POINTWISE hardtanh_gradient(V g, V x, V low, V high) {
  return select(x <= low || x >= high, V(0), g);
}
SAMEBITS_POINTWISE hardswish_gradient(V g, V x) {
  return select(x <= V(-3), V(0), select(x < V(3), g * (x / V(3) + V(0.5F)), g));
}

SAMEBITS_POINTWISE elu(V x, V alpha, V scale, V input_scale) {
  return select(x < V(0), expm1(x * input_scale) * (alpha * scale), x * scale);
}
SAMEBITS_POINTWISE elu_gradient(V g, V x, V alpha, V scale, V input_scale) {
  return g * select(x <= V(0), input_scale * (alpha * scale) * exp(x * input_scale), scale);
}
SAMEBITS_POINTWISE elu_gradient_from_result(V g, V y, V alpha, V scale, V input_scale) {
  return g * select(y <= V(0), input_scale * (y + alpha * scale), scale);
}

SAMEBITS_POINTWISE normal_cdf(V x) { return V(0.5F) * (V(1) + erf(x * V(0.7071067811865476))); }
SAMEBITS_POINTWISE gelu(V x) { return x * normal_cdf(x); }
SAMEBITS_POINTWISE gelu_gradient(V g, V x) {
  return g * fma(x, exp(V(-0.5F) * x * x) * V(0.3989422804014327), normal_cdf(x));
}

// sqrt(8 / pi). Numerics version 1 has the float32 value one step below the nearest.
SAMEBITS_POINTWISE cubic_slope_at_zero() {
  return V(std::is_same_v<V, Float64> ? 1.5957691216057308 : double{1.5957691F});
}

// (1 + tanh(u)) / 2 for GELU's cubic u, as sigmoid(2u), which does not cancel.
SAMEBITS_POINTWISE tanh_cdf(V x) {
  return sigmoid(x * fma(x * x, V(0.07135481627260025), cubic_slope_at_zero<V>()));
}
SAMEBITS_POINTWISE gelu_tanh(V x) { return x * tanh_cdf(x); }
SAMEBITS_POINTWISE gelu_tanh_gradient(V g, V x) {
  const V s = tanh_cdf(x);
  return g *
         fma(x * s * (V(1) - s), fma(x * x, V(0.21406444881780073), cubic_slope_at_zero<V>()), s);
}

SAMEBITS_POINTWISE silu(V x) { return x * sigmoid(x); }
SAMEBITS_POINTWISE silu_gradient(V g, V x) {
  const V s = sigmoid(x);
  return g * s * fma(x, V(1) - s, V(1));
}

SAMEBITS_POINTWISE softplus(V x, V beta, V limit) {
  return select(x * beta > limit, x, log1p(exp(x * beta)) / beta);
}
SAMEBITS_POINTWISE softplus_gradient(V g, V x, V beta, V limit) {
  return select(x * beta > limit, g, g * sigmoid(x * beta));
}

SAMEBITS_POINTWISE mish(V x) { return x * tanh(log1p(exp(x))); }
SAMEBITS_POINTWISE mish_gradient(V g, V x) {
  const V t = tanh(log1p(exp(x)));
  return g * fma(x * sigmoid(x), fma(-t, t, V(1)), t);
}

SAMEBITS_POINTWISE log_sigmoid(V x) { return minimum(x, V(0)) - log1p(exp(-abs(x))); }
SAMEBITS_POINTWISE log_sigmoid_gradient(V g, V x) { return g * sigmoid(-x); }

SAMEBITS_POINTWISE logit(V x, V low, V high) {
  const V p = select(x < low, low, select(x > high, high, x));
  return log(p / (V(1) - p));
}
SAMEBITS_POINTWISE logit_gradient(V g, V x, V low, V high, V outside) {
  return select(x < low || x > high, outside, g / (x * (V(1) - x)));
}

// Losses, of a prediction `x` and a target `t`

SAMEBITS_POINTWISE xlogy(V x, V y) { return select(x == V(0) && !is_nan(y), V(0), x * log(y)); }
SAMEBITS_POINTWISE squared_error(V x, V t) { return square(x - t); }
SAMEBITS_POINTWISE squared_error_gradient(V g, V x, V t) { return V(2) * (x - t) * g; }

SAMEBITS_POINTWISE smooth_l1(V x, V t, V beta) {
  const V d = abs(x - t);
  return select(d < beta, V(0.5F) * d * d / beta, d - V(0.5F) * beta);
}
SAMEBITS_POINTWISE smooth_l1_gradient(V g, V x, V t, V beta) {
  return g * select(abs(x - t) >= beta, sign(x - t), (x - t) / beta);
}

SAMEBITS_POINTWISE huber(V x, V t, V delta) {
  const V d = abs(x - t);
  return select(d < delta, V(0.5F) * d * d, delta * (d - V(0.5F) * delta));
}
SAMEBITS_POINTWISE huber_gradient(V g, V x, V t, V delta) {
  return g * clamp(x - t, -delta, delta);
}

SAMEBITS_POINTWISE binary_cross_entropy(V x, V t, V weight) {
  return weight * ((t - V(1)) * maximum(log1p(-x), V(-100)) - t * maximum(log(x), V(-100)));
}
SAMEBITS_POINTWISE binary_cross_entropy_gradient(V g, V x, V t, V weight) {
  return weight * (g * (x - t) / maximum((V(1) - x) * x, V(1e-12F)));
}

// Normalisation

SAMEBITS_POINTWISE inverse_deviation(V squares, V count, V epsilon) {
  return rsqrt(squares / count + epsilon);
}
SAMEBITS_POINTWISE standardize(V x, V mean, V rstd) { return (x - mean) * rstd; }
SAMEBITS_POINTWISE normalize(V x, V mean, V rstd, V weight, V bias) {
  return fma(standardize(x, mean, rstd), weight, bias);
}
SAMEBITS_POINTWISE norm_slope(V centred_sum, V rstd, V count) {
  return centred_sum / count * rstd * rstd;
}
SAMEBITS_POINTWISE norm_gradient(V g, V x, V mean, V mean_g, V slope, V scale) {
  return fma(mean - x, slope, g - mean_g) * scale;
}
SAMEBITS_POINTWISE running_average(V old, V total, V count, V momentum) {
  return fma(momentum, total / count, (V(1) - momentum) * old);
}

// Sampling, from `u` in [0, 1)

SAMEBITS_POINTWISE uniform_between(V u, V from, V to) {
  const V y = fma(u, to - from, from);
  return select(y < to, y, from);
}

#undef SAMEBITS_POINTWISE

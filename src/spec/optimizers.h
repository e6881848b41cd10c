// One step of a fused optimizer, and GradScaler's unscaling, for one element. The roundings are
// those of torch.optim's single-tensor functions.
#pragma once

#include "spec/map.h"

namespace samebits {

enum class Optimizer : std::uint8_t { adam, adamw, sgd, adagrad };

// A float32 or float64 number in the device's memory, or a constant where `data` is null.
struct DeviceNumber {
  const void* data = nullptr;
  Type type = Type::float64;
  double constant = 0;

  SAMEBITS_INLINE double read() const {
    if (data == nullptr) return constant;
    return type == Type::float32 ? *static_cast<const float*>(data)
                                 : *static_cast<const double*>(data);
  }
};

struct OptimizerSettings {
  Optimizer kind;
  DeviceNumber rate;
  double weight_decay = 0;
  bool maximize = false;
  double epsilon = 0;
  double beta1 = 0;
  double beta2 = 0;
  bool amsgrad = false;
  double momentum = 0;
  double dampening = 0;
  bool nesterov = false;
  bool first_step = false;
  double rate_decay = 0;
  // GradScaler's, each optional. Nothing is written where `found_inf` holds 1.
  const float* grad_scale = nullptr;
  const float* found_inf = nullptr;
};

// Adam's mean, squares and largest squares; SGD's velocity; Adagrad's squares.
inline constexpr int kMaxOptimizerStates = 3;

namespace spec {

// What all the elements of one parameter share. Each is computed in float64, and rounded once.
template <class T>
struct StepFactors {
  T step_size;  // negative
  T kept;       // of the parameter, by AdamW's decay
  T deviation_correction;
};

// `steps` counts this one.
template <class T>
SAMEBITS_INLINE StepFactors<T> step_factors(const OptimizerSettings& settings, double steps) {
  const double rate = settings.rate.read();
  if (settings.kind == Optimizer::sgd) return {static_cast<T>(-rate)};
  if (settings.kind == Optimizer::adagrad) {
    return {static_cast<T>(-(rate / ((steps - 1) * settings.rate_decay + 1)))};
  }
  return {static_cast<T>(-(rate / (1 - wide::pow(settings.beta1, steps)))),
          static_cast<T>(rate * -settings.weight_decay + 1),
          static_cast<T>(sqrt(1 - wide::pow(settings.beta2, steps)))};
}

// Returns the new parameter, and updates the states. `g` has been unscaled.
template <class T>
SAMEBITS_INLINE T optimizer_step(const OptimizerSettings& settings, const StepFactors<T>& factors,
                                 T x, T g, T (&states)[kMaxOptimizerStates]) {
  const auto number = [](double value) { return static_cast<T>(value); };
  if (settings.maximize) g = -g;
  if (settings.weight_decay != 0) {
    if (settings.kind == Optimizer::adamw) {
      x = x * factors.kept;
    } else {
      g = add_scaled(g, x, number(settings.weight_decay));
    }
  }
  if (settings.kind == Optimizer::sgd) {
    if (settings.momentum == 0) return add_scaled(x, g, factors.step_size);
    const T momentum = number(settings.momentum);
    T& velocity = states[0];
    velocity = settings.first_step
                   ? g
                   : add_scaled(velocity * momentum, g, number(1 - settings.dampening));
    return add_scaled(x, settings.nesterov ? add_scaled(g, velocity, momentum) : velocity,
                      factors.step_size);
  }
  if (settings.kind == Optimizer::adagrad) {
    states[0] = addcmul(states[0], g, g, T(1));
    return addcdiv(x, g, sqrt(states[0]) + number(settings.epsilon), factors.step_size);
  }
  states[0] = lerp(states[0], g, number(1 - settings.beta1));
  states[1] = addcmul(states[1] * number(settings.beta2), g, g, number(1 - settings.beta2));
  if (settings.amsgrad) states[2] = maximum(states[1], states[2]);
  const T squares = settings.amsgrad ? states[2] : states[1];
  const T deviation = sqrt(squares) / factors.deviation_correction + number(settings.epsilon);
  return addcdiv(x, states[0], deviation, factors.step_size);
}

}  // namespace spec

// GradScaler's update of its scale, as a body for `for_each` over one element.
struct ScaleUpdate {
  float* scale;
  int32_t* streak;  // of steps without an overflow
  const float* found_inf;
  double growth;
  double backoff;
  int64_t interval;

  SAMEBITS_INLINE void operator()(int64_t /*element*/) const {
    const bool failed = *found_inf != 0;
    const bool due = *streak + int64_t{1} == interval;
    const auto changed = static_cast<float>(*scale * (failed ? backoff : growth));
    if (failed || (due && spec::abs(changed) < kInfinity)) *scale = changed;
    *streak = failed || due ? 0 : *streak + 1;
  }
};

}  // namespace samebits

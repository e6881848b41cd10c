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
  // Adam's 1 - beta1^t and sqrt(1 - beta2^t), if the caller has its own. Otherwise zero.
  double mean_correction = 0;
  double deviation_correction = 0;
};

// Adam's mean, squares and largest squares; SGD's velocity; Adagrad's squares.
inline constexpr int kMaxOptimizerStates = 3;

// Updates `count` adjacent elements of one parameter, and of its states.
template <class T>
struct OptimizerArgs {
  OptimizerSettings settings;
  int64_t count;
  T* x;
  T* gradient;  // written only to unscale it
  int state_count;
  T* states[kMaxOptimizerStates];
  const float* steps;  // counting this one; null for SGD
};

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
  const bool given = settings.mean_correction != 0;
  const double mean = given ? settings.mean_correction : 1 - wide::pow(settings.beta1, steps);
  const double deviation =
      given ? settings.deviation_correction : sqrt(1 - wide::pow(settings.beta2, steps));
  return {static_cast<T>(-(rate / mean)), static_cast<T>(rate * -settings.weight_decay + 1),
          static_cast<T>(deviation)};
}

#include "spec/optimizers.inc"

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

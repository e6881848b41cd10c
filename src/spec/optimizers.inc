// One step of a fused optimizer. V is T, or a vector of them.

// Returns the new parameter, and updates the states. `g` has been unscaled.
template <class V, class T>
SAMEBITS_INLINE V optimizer_step(const OptimizerSettings& settings,
                                 const spec::StepFactors<T>& factors, V x, V g,
                                 V (&states)[kMaxOptimizerStates]) {
  if (settings.maximize) g = -g;
  if (settings.weight_decay != 0) {
    if (settings.kind == Optimizer::adamw) {
      x = x * V(factors.kept);
    } else {
      g = add_scaled(g, x, V(settings.weight_decay));
    }
  }
  if (settings.kind == Optimizer::sgd) {
    if (settings.momentum == 0) return add_scaled(x, g, V(factors.step_size));
    const V momentum = V(settings.momentum);
    V& velocity = states[0];
    velocity =
        settings.first_step ? g : add_scaled(velocity * momentum, g, V(1 - settings.dampening));
    return add_scaled(x, settings.nesterov ? add_scaled(g, velocity, momentum) : velocity,
                      V(factors.step_size));
  }
  if (settings.kind == Optimizer::adagrad) {
    states[0] = addcmul(states[0], g, g, V(1));
    return addcdiv(x, g, sqrt(states[0]) + V(settings.epsilon), V(factors.step_size));
  }
  states[0] = lerp(states[0], g, V(1 - settings.beta1));
  states[1] = addcmul(states[1] * V(settings.beta2), g, g, V(1 - settings.beta2));
  if (settings.amsgrad) states[2] = maximum(states[1], states[2]);
  const V squares = settings.amsgrad ? states[2] : states[1];
  const V deviation = sqrt(squares) / V(factors.deviation_correction) + V(settings.epsilon);
  return addcdiv(x, states[0], deviation, V(factors.step_size));
}

#include "composite/normalization.h"

#include "composite/reductions.h"

namespace samebits::composite {
namespace {

template <class T>
View<T> statistic(const Norm<T>& norm, std::type_identity_t<T*> values) {
  return per_line(values, norm.x.layout, norm.statistics_dims);
}

template <class T>
Operand parameter(const Norm<T>& norm, const T* values, double absent) {
  if (values == nullptr) return absent;
  return per_line(values, norm.x.layout, norm.parameter_dims);
}

template <class T>
double terms(const Norm<T>& norm) {
  return static_cast<double>(norm.x.layout.subset(norm.statistics_dims).count());
}

// The two sums over a line that the input gradient needs: of g, and of (x - mean) * g.
template <class T>
class GradientSums {
 public:
  GradientSums(const Device& device, const Norm<T>& norm, const View<const T>& g)
      : plain(device, statistic(norm, nullptr).layout), centred(device, plain.layout) {
    sum(device, Term::value, g, norm.statistics_dims, plain.data);
    sum_products<T>(device, norm.x, g, norm.statistics_dims, centred.data, norm.mean);
  }

  // Overwrites the sums.
  void write_input_gradient(const Device& device, const Norm<T>& norm, const View<const T>& g,
                            const View<T>& scale, const View<T>& out) {
    map(device, Function::divide, plain, {plain, terms(norm)});
    map(device, Function::norm_slope, centred, {centred, statistic(norm, norm.rstd), terms(norm)});
    map(device, Function::norm_gradient, out,
        {g, norm.x, statistic(norm, norm.mean), plain, centred, scale});
  }

  Scratch<T> plain;
  Scratch<T> centred;
};

// A weight is constant along its line, so it factors out of the sums.
template <class T>
void line_weight_gradients(const Device& device, const Norm<T>& norm, bool measured,
                           const View<const T>& d_out,
                           const typename Norm<T>::Gradients& gradients) {
  const View<T> rstd = statistic(norm, norm.rstd);
  GradientSums<T> sums(device, norm, d_out);
  if (gradients.bias != nullptr) {
    map(device, Function::identity, statistic(norm, gradients.bias), {sums.plain});
  }
  if (gradients.weight != nullptr) {
    map(device, Function::multiply, statistic(norm, gradients.weight), {sums.centred, rstd});
  }
  if (gradients.x.data == nullptr) return;
  const Scratch<T> scale(device, rstd.layout);
  map(device, Function::multiply, scale, {rstd, parameter(norm, norm.weight, 1)});
  if (measured) return sums.write_input_gradient(device, norm, d_out, scale, gradients.x);
  map(device, Function::multiply, gradients.x, {d_out, scale});
}

template <class T>
void element_weight_gradients(const Device& device, const Norm<T>& norm, const Input<T>& d_out,
                              const typename Norm<T>::Gradients& gradients) {
  const bool wants_x = gradients.x.data != nullptr;
  const View<T> rstd = statistic(norm, norm.rstd);
  if (gradients.bias != nullptr) {
    sum(device, Term::value, d_out, norm.parameter_dims, gradients.bias);
  }
  if (gradients.weight != nullptr) {
    // The input gradient's memory is free until the end.
    const Scratch<T> spare(device, wants_x ? Layout() : norm.x.layout);
    const View<T> standard = wants_x ? gradients.x : spare;
    map(device, Function::standardize, standard, {norm.x, statistic(norm, norm.mean), rstd});
    sum_products<T>(device, standard, d_out, norm.parameter_dims, gradients.weight);
  }
  if (!wants_x) return;
  View<const T> weighted = d_out;
  if (norm.weight != nullptr) {
    map(device, Function::multiply, gradients.x, {d_out, parameter(norm, norm.weight, 1)});
    weighted = gradients.x;
  }
  GradientSums<T>(device, norm, weighted)
      .write_input_gradient(device, norm, weighted, rstd, gradients.x);
}

// A float32 copy of a 16-bit tensor, or just room for one.
class WideCopy {
 public:
  WideCopy(const Device& device, const Layout& shape) : values(device, shape) {}
  template <class S>
  WideCopy(const Device& device, const View<const S>& from) : values(device, from.layout) {
    map(device, Function::identity, values, {from});
  }

  template <class S>
  Norm<float> in_place_of_x(const Norm<S>& norm) const {
    return {values, norm.statistics_dims, norm.parameter_dims, norm.weight, norm.mean, norm.rstd};
  }

  Scratch<float> values;
};

}  // namespace

template <class T>
void measure(const Device& device, const Norm<T>& norm, double epsilon,
             const typename Norm<T>::Running& running) {
  const View<T> squares = statistic(norm, norm.rstd);
  moments(device, norm.x, norm.statistics_dims, norm.mean, squares.data);
  const auto update = [&](T* values, const View<T>& total, double count) {
    const View<T> average = statistic(norm, values);
    map(device, Function::running_average, average, {average, total, count, running.momentum});
  };
  if (running.mean != nullptr) update(running.mean, statistic(norm, norm.mean), 1);
  if (running.variance != nullptr) update(running.variance, squares, terms(norm) - 1);
  // Its error is shared by a whole line, so it is worth rounding only once.
  map(device, Function::inverse_deviation, squares, {squares, terms(norm), epsilon}, Type::float64);
}

template <class T>
void normalize(const Device& device, const Norm<T>& norm, typename Norm<T>::Array bias,
               const Output<T>& out) {
  map(device, Function::normalize, out,
      {norm.x, statistic(norm, norm.mean), statistic(norm, norm.rstd),
       parameter(norm, norm.weight, 1), parameter(norm, bias, 0)});
}

template <class S>
void measure_and_normalize(const Device& device, const Norm<S>& norm, double epsilon,
                           const typename Norm<S>::Running& running, typename Norm<S>::Array bias,
                           const Output<S>& out) {
  if (device.try_run(NormArgs<S>{norm, bias, epsilon, running, out})) return;
  if constexpr (std::is_floating_point_v<S>) {
    measure(device, norm, epsilon, running);
    normalize(device, norm, bias, out);
  } else {
    const WideCopy x(device, norm.x);
    const WideCopy result(device, out.layout);
    measure_and_normalize<float>(device, x.in_place_of_x(norm), epsilon,
                                 {running.mean, running.variance, running.momentum}, bias,
                                 result.values);
    map(device, Function::identity, out, {result.values});
  }
}

template <class S>
void norm_gradients(const Device& device, const Norm<S>& norm, bool measured, const Input<S>& d_out,
                    const typename Norm<S>::Gradients& gradients) {
  if (device.try_run(NormGradientArgs<S>{norm, measured, d_out, gradients})) return;
  if constexpr (std::is_floating_point_v<S>) {
    norm.has_one_weight_a_line() ? line_weight_gradients(device, norm, measured, d_out, gradients)
                                 : element_weight_gradients(device, norm, d_out, gradients);
  } else {
    const bool wants_x = gradients.x.data != nullptr;
    const WideCopy x(device, norm.x);
    const WideCopy g(device, d_out);
    const WideCopy d_x(device, wants_x ? norm.x.layout : Layout());
    norm_gradients<float>(device, x.in_place_of_x(norm), measured, g.values,
                          {{wants_x ? d_x.values.data : nullptr, d_x.values.layout},
                           gradients.weight,
                           gradients.bias});
    if (wants_x) map(device, Function::identity, gradients.x, {d_x.values});
  }
}

SAMEBITS_INSTANTIATE(measure)
SAMEBITS_INSTANTIATE(normalize)
SAMEBITS_INSTANTIATE_STORED(measure_and_normalize)
SAMEBITS_INSTANTIATE_STORED(norm_gradients)

}  // namespace samebits::composite

#include "ops/normalization.h"

#include "ops/reductions.h"

namespace samebits::ops {
namespace {

Output statistic(const Norm& norm, float* values) {
  return per_line(values, norm.x.layout, norm.statistics_dims);
}

Operand parameter(const Norm& norm, const float* values, double absent) {
  if (values == nullptr) return absent;
  return per_line(values, norm.x.layout, norm.parameter_dims);
}

double terms(const Norm& norm) {
  return static_cast<double>(norm.x.layout.subset(norm.statistics_dims).count());
}

// The two sums over a line that the input gradient needs: of g, and of (x - mean) * g.
class GradientSums {
 public:
  GradientSums(const Device& device, const Norm& norm, const Input& g)
      : plain(device, statistic(norm, nullptr).layout), centred(device, plain.layout) {
    sum(device, Term::value, g, norm.statistics_dims, plain.data);
    sum_products<float>(device, norm.x, g, norm.statistics_dims, centred.data, norm.mean);
  }

  // Overwrites the sums.
  void write_input_gradient(const Device& device, const Norm& norm, const Input& g,
                            const Output& scale, const Output& out) {
    map(device, Function::divide, plain, {plain, terms(norm)});
    map(device, Function::norm_slope, centred, {centred, statistic(norm, norm.rstd), terms(norm)});
    map(device, Function::norm_gradient, out,
        {g, norm.x, statistic(norm, norm.mean), plain, centred, scale});
  }

  Scratch<> plain;
  Scratch<> centred;
};

// A weight is constant along its line, so it factors out of the sums.
void line_weight_gradients(const Device& device, const Norm& norm, bool measured,
                           const Input& d_out, const NormGradients& gradients) {
  const Output rstd = statistic(norm, norm.rstd);
  GradientSums sums(device, norm, d_out);
  if (gradients.bias != nullptr) {
    map(device, Function::identity, statistic(norm, gradients.bias), {sums.plain});
  }
  if (gradients.weight != nullptr) {
    map(device, Function::multiply, statistic(norm, gradients.weight), {sums.centred, rstd});
  }
  if (gradients.x.data == nullptr) return;
  const Scratch<> scale(device, rstd.layout);
  map(device, Function::multiply, scale, {rstd, parameter(norm, norm.weight, 1)});
  if (measured) return sums.write_input_gradient(device, norm, d_out, scale, gradients.x);
  map(device, Function::multiply, gradients.x, {d_out, scale});
}

}  // namespace

void measure(const Device& device, const Norm& norm, double epsilon,
             const RunningStatistics& running) {
  const Output squares = statistic(norm, norm.rstd);
  moments(device, norm.x, norm.statistics_dims, norm.mean, squares.data);
  const auto update = [&](float* values, const Output& total, double count) {
    const Output average = statistic(norm, values);
    map(device, Function::running_average, average, {average, total, count, running.momentum});
  };
  if (running.mean != nullptr) update(running.mean, statistic(norm, norm.mean), 1);
  if (running.variance != nullptr) update(running.variance, squares, terms(norm) - 1);
  // Its error is shared by a whole line, so it is worth rounding only once.
  map(device, Function::inverse_deviation, squares, {squares, terms(norm), epsilon}, Type::float64);
}

void normalize(const Device& device, const Norm& norm, const float* bias, const Output& out) {
  map(device, Function::normalize, out,
      {norm.x, statistic(norm, norm.mean), statistic(norm, norm.rstd),
       parameter(norm, norm.weight, 1), parameter(norm, bias, 0)});
}

void norm_gradients(const Device& device, const Norm& norm, bool measured, const Input& d_out,
                    const NormGradients& gradients) {
  if (norm.statistics_dims == norm.parameter_dims) {
    return line_weight_gradients(device, norm, measured, d_out, gradients);
  }
  const Output rstd = statistic(norm, norm.rstd);
  const bool wants_x = gradients.x.data != nullptr;
  if (gradients.bias != nullptr) {
    sum(device, Term::value, d_out, norm.parameter_dims, gradients.bias);
  }
  if (gradients.weight != nullptr) {
    // The input gradient's memory is free until the end.
    const Scratch<> spare(device, wants_x ? Layout() : norm.x.layout);
    const Output standard = wants_x ? gradients.x : spare;
    map(device, Function::standardize, standard, {norm.x, statistic(norm, norm.mean), rstd});
    sum_products<float>(device, standard, d_out, norm.parameter_dims, gradients.weight);
  }
  if (!wants_x) return;
  Input weighted = d_out;
  if (norm.weight != nullptr) {
    map(device, Function::multiply, gradients.x, {d_out, parameter(norm, norm.weight, 1)});
    weighted = gradients.x;
  }
  GradientSums(device, norm, weighted)
      .write_input_gradient(device, norm, weighted, rstd, gradients.x);
}

}  // namespace samebits::ops

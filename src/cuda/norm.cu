// Batch, layer and group norm in one launch, with a team for each line that has a mean of its own.
// The gradients take one more, where a line has several weights.
#include "cuda/fold.h"
#include "cuda/kernels.h"
#include "composite/reductions.h"
#include "spec/norm.h"

namespace samebits::cuda {
namespace {

// A thread block passes over its line three times. Beyond this many blocks of terms, sharing the
// line among multiprocessors repays more launches.
constexpr int kMostNormBlocks = 128;

// Values that `dims` share, repeated to the sizes of x.
Input repeated(const Norm& norm, const float* values, uint32_t dims) {
  return {values, composite::per_line(values, norm.x.layout, dims).layout.broadcast_to(norm.x.layout)};
}

// What both passes know of a norm's lines.
struct NormLines {
  explicit NormLines(const Norm& norm)
      : x(lines_of(norm.x, norm.statistics_dims)),
        weight(lines_of(repeated(norm, norm.weight, norm.parameter_dims), norm.statistics_dims)),
        mean(norm.mean),
        rstd(norm.rstd),
        length(static_cast<int>(norm.x.layout.subset(norm.statistics_dims).count())) {}

  // `values` are laid out as the weights are.
  SAMEBITS_DEVICE float parameter(const float* values, int64_t start, int i, float absent) const {
    return values == nullptr ? absent : values[start + weight.along(i)];
  }

  Strided<const float> x;
  Strided<const float> weight;
  float* mean;
  float* rstd;
  int length;
};

struct NormalizeLine : NormLines {
  const float* bias;
  double epsilon;
  Norm::Running running;
  Strided<float> out;

  template <class Team>
  SAMEBITS_DEVICE void operator()(const Team& team, const Seat& seat) const {
    const float* from = x.line(seat.line);
    const auto read = [&](int i) { return from[x.along(i)]; };
    const auto count = static_cast<float>(length);
    const float centre =
        team.template fold<Adding<float>>(length, read,
                                          [](float lane, int, float term) { return lane + term; }) /
        count;
    const float squares = team.template fold<Adding<float>>(
        length, read,
        [&](float lane, int, float term) { return spec::fma(term - centre, term - centre, lane); });
    const auto scale =
        static_cast<float>(spec::inverse_deviation<double>(squares, length, epsilon));
    if (seat.leads()) {
      mean[seat.line] = centre;
      rstd[seat.line] = scale;
      update(running.mean, seat.line, centre, 1);
      update(running.variance, seat.line, squares, static_cast<float>(length - 1));
    }
    float* to = out.line(seat.line);
    const int64_t start = weight.lines(seat.line);
    read_ahead<4>(seat.member, seat.writes ? length : 0, Team::kSize, read,
                  [&](int i, float value) {
                    to[out.along(i)] =
                        spec::normalize(value, centre, scale, parameter(weight.data, start, i, 1),
                                        parameter(bias, start, i, 0));
                  });
  }

 private:
  SAMEBITS_DEVICE void update(float* averages, int64_t line, float total, float count) const {
    if (averages == nullptr) return;
    averages[line] =
        spec::running_average(averages[line], total, count, static_cast<float>(running.momentum));
  }
};

// The input's gradient, and with one weight a line the parameters' too.
struct LineGradients : NormLines {
  bool one_weight;
  bool measured;
  Strided<const float> d_out;
  Strided<float> d_x;
  float* d_weight;
  float* d_bias;

  struct Element {
    float x, h;
  };

  template <class Team>
  SAMEBITS_DEVICE void operator()(const Team& team, const Seat& seat) const {
    const float* from = x.line(seat.line);
    const float* g = d_out.line(seat.line);
    const int64_t start = weight.lines(seat.line);
    const float* inner_weights = one_weight ? nullptr : weight.data;
    const auto read = [&](int i) {
      return Element{from[x.along(i)], g[d_out.along(i)] * parameter(inner_weights, start, i, 1)};
    };
    const float centre = mean[seat.line];
    const auto [plain, centred] = team.template fold<AddingPairs>(
        length, read, [&](AddingPairs::Value lane, int, Element term) {
          return AddingPairs::Value{lane.first + term.h,
                                    spec::fma(term.x - centre, term.h, lane.second)};
        });
    float scale = rstd[seat.line];
    if (seat.leads() && d_bias != nullptr) d_bias[seat.line] = plain;
    if (seat.leads() && d_weight != nullptr) d_weight[seat.line] = centred * scale;
    if (d_x.data == nullptr || !seat.writes) return;
    const auto count = static_cast<float>(length);
    const float mean_h = plain / count;
    const float slope = spec::norm_slope(centred, scale, count);
    if (one_weight) scale *= parameter(weight.data, start, 0, 1);
    float* to = d_x.line(seat.line);
    read_ahead<4>(seat.member, length, Team::kSize, read, [&](int i, Element term) {
      to[d_x.along(i)] = measured
                             ? spec::norm_gradient(term.h, term.x, centre, mean_h, slope, scale)
                             : term.h * scale;
    });
  }
};

// The terms of one weight's and one bias's gradients.
struct ParameterTerms {
  struct Line {
    const float *x, *g;
    int64_t statistics;
  };
  struct Term {
    float standard, g;
  };
  Strided<const float> x;
  Strided<const float> d_out;
  Strided<const float> mean;
  const float* rstd;  // laid out as the mean is

  SAMEBITS_DEVICE Line line(int64_t index) const {
    return {x.line(index), d_out.line(index), mean.lines(index)};
  }
  SAMEBITS_DEVICE Term read(const Line& line, int64_t i) const {
    const int64_t at = line.statistics + mean.along(i);
    return {spec::standardize(line.x[x.along(i)], mean.data[at], rstd[at]), line.g[d_out.along(i)]};
  }
  SAMEBITS_DEVICE AddingPairs::Value add(AddingPairs::Value lane, const Line& /*line*/,
                                         int64_t /*i*/, Term term) const {
    return {spec::fma(term.standard, term.g, lane.first), lane.second + term.g};
  }
};

struct ParameterSink {
  float* d_weight;
  float* d_bias;

  SAMEBITS_DEVICE void operator()(int64_t index, AddingPairs::Value totals) const {
    if (d_weight != nullptr) d_weight[index] = totals.first;
    if (d_bias != nullptr) d_bias[index] = totals.second;
  }
};

void parameter_gradients(const Queue& queue, const NormGradientArgs& args) {
  const Norm& norm = args.norm;
  const auto by_parameter = [&](const Input& view) { return lines_of(view, norm.parameter_dims); };
  const ParameterTerms terms{
      Strided<const float>(by_parameter(norm.x)), Strided<const float>(by_parameter(args.d_out)),
      Strided<const float>(by_parameter(repeated(norm, norm.mean, norm.statistics_dims))),
      norm.rstd};
  fold_lines<AddingPairs>(queue, "a norm's gradient", terms, LineShape::of(by_parameter(norm.x)),
                          ParameterSink{args.gradients.weight, args.gradients.bias});
}

LineShape shape_of(const Norm& norm) {
  return LineShape::of(lines_of(norm.x, norm.statistics_dims));
}

}  // namespace

bool try_run(const Queue& queue, const NormArgs& args) {
  const NormalizeLine body{NormLines(args.norm), args.bias, args.epsilon, args.running,
                           Strided<float>(lines_of(args.out, args.norm.statistics_dims))};
  return args.norm.x.layout.count() > 0 &&
         launch_whole_lines<float, kMostNormBlocks>(queue, "a norm", shape_of(args.norm), body);
}

bool try_run(const Queue& queue, const NormGradientArgs& args) {
  const auto& [norm, measured, d_out, gradients] = args;
  if (norm.x.layout.count() == 0) return false;
  const bool one_weight = norm.has_one_weight_a_line();
  const LineGradients body{NormLines(norm),
                           one_weight,
                           measured || !one_weight,
                           Strided<const float>(lines_of(d_out, norm.statistics_dims)),
                           Strided<float>(lines_of(gradients.x, norm.statistics_dims)),
                           one_weight ? gradients.weight : nullptr,
                           one_weight ? gradients.bias : nullptr};
  if ((one_weight || gradients.x.data != nullptr) &&
      !launch_whole_lines<AddingPairs::Value, kMostNormBlocks>(queue, "a norm's gradient",
                                                               shape_of(norm), body)) {
    return false;
  }
  if (!one_weight && (gradients.weight != nullptr || gradients.bias != nullptr)) {
    parameter_gradients(queue, args);
  }
  return true;
}

}  // namespace samebits::cuda

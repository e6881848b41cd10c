// Fused batch, layer and group norm: one launch, with a team (teams.h) for each line that has a
// mean of its own. The gradients take one more, where a line has several weights.
#include "cuda/fold.h"
#include "cuda/kernels.h"
#include "spec/norm.h"

namespace samebits::cuda {
namespace {

// A thread block passes over its line three times. Beyond this many blocks of terms, sharing the
// line among multiprocessors repays more launches.
constexpr int kMostNormBlocks = 128;

// Values that `dims` share, repeated to the sizes of x.
template <class T>
Input<T> repeated(const Norm<T>& norm, const std::type_identity_t<T>* values, uint32_t dims) {
  return {values, per_line(values, norm.x.layout, dims).layout.broadcast_to(norm.x.layout)};
}

// What both passes know of a norm's lines.
template <class T>
struct NormLines {
  explicit NormLines(const Norm<T>& norm)
      : x(lines_of(norm.x, norm.statistics_dims)),
        weight(lines_of(repeated(norm, norm.weight, norm.parameter_dims), norm.statistics_dims)),
        mean(norm.mean),
        rstd(norm.rstd),
        length(static_cast<int>(norm.x.layout.subset(norm.statistics_dims).count())) {}

  // `values` are laid out as the weights are.
  SAMEBITS_DEVICE T parameter(const T* values, int64_t start, int i, T absent) const {
    return values == nullptr ? absent : values[start + weight.along(i)];
  }

  Strided<const T> x;
  Strided<const T> weight;
  T* mean;
  T* rstd;
  int length;
};

template <class T>
struct NormalizeLine : NormLines<T> {
  using NormLines<T>::x, NormLines<T>::weight, NormLines<T>::mean, NormLines<T>::rstd,
      NormLines<T>::length, NormLines<T>::parameter;

  const T* bias;
  double epsilon;
  typename Norm<T>::Running running;
  Strided<T> out;

  template <class Team>
  SAMEBITS_DEVICE void operator()(const Team& team, const Seat& seat) const {
    const T* from = x.line(seat.line);
    const auto read = [&](int i) { return from[x.along(i)]; };
    const auto count = static_cast<T>(length);
    const T centre = team.template fold<Adding<T>>(length, read, [](T lane, int, T term) {
      return lane + term;
    }) / count;
    const T squares = team.template fold<Adding<T>>(length, read, [&](T lane, int, T term) {
      return spec::fma(term - centre, term - centre, lane);
    });
    const auto scale = static_cast<T>(spec::inverse_deviation<double>(squares, length, epsilon));
    if (seat.leads()) {
      mean[seat.line] = centre;
      rstd[seat.line] = scale;
      update(running.mean, seat.line, centre, 1);
      update(running.variance, seat.line, squares, static_cast<T>(length - 1));
    }
    T* to = out.line(seat.line);
    const int64_t start = weight.lines(seat.line);
    read_ahead<4>(seat.member, seat.writes ? length : 0, Team::kSize, read, [&](int i, T value) {
      to[out.along(i)] = spec::normalize(value, centre, scale, parameter(weight.data, start, i, 1),
                                         parameter(bias, start, i, 0));
    });
  }

 private:
  SAMEBITS_DEVICE void update(T* averages, int64_t line, T total, T count) const {
    if (averages == nullptr) return;
    averages[line] =
        spec::running_average(averages[line], total, count, static_cast<T>(running.momentum));
  }
};

// The input's gradient, and with one weight a line the parameters' too.
template <class T>
struct LineGradients : NormLines<T> {
  using NormLines<T>::x, NormLines<T>::weight, NormLines<T>::mean, NormLines<T>::rstd,
      NormLines<T>::length, NormLines<T>::parameter;

  bool one_weight;
  bool measured;
  Strided<const T> d_out;
  Strided<T> d_x;
  T* d_weight;
  T* d_bias;

  struct Element {
    T x, h;
  };

  template <class Team>
  SAMEBITS_DEVICE void operator()(const Team& team, const Seat& seat) const {
    const T* from = x.line(seat.line);
    const T* g = d_out.line(seat.line);
    const int64_t start = weight.lines(seat.line);
    const T* inner_weights = one_weight ? nullptr : weight.data;
    const auto read = [&](int i) {
      return Element{from[x.along(i)], g[d_out.along(i)] * parameter(inner_weights, start, i, 1)};
    };
    const T centre = mean[seat.line];
    const auto [plain, centred] = team.template fold<AddingPairs<T>>(
        length, read, [&](typename AddingPairs<T>::Value lane, int, Element term) {
          return typename AddingPairs<T>::Value{lane.first + term.h,
                                                spec::fma(term.x - centre, term.h, lane.second)};
        });
    T scale = rstd[seat.line];
    if (seat.leads() && d_bias != nullptr) d_bias[seat.line] = plain;
    if (seat.leads() && d_weight != nullptr) d_weight[seat.line] = centred * scale;
    if (d_x.data == nullptr || !seat.writes) return;
    const auto count = static_cast<T>(length);
    const T mean_h = plain / count;
    const T slope = spec::norm_slope(centred, scale, count);
    if (one_weight) scale *= parameter(weight.data, start, 0, 1);
    T* to = d_x.line(seat.line);
    read_ahead<4>(seat.member, length, Team::kSize, read, [&](int i, Element term) {
      to[d_x.along(i)] = measured
                             ? spec::norm_gradient(term.h, term.x, centre, mean_h, slope, scale)
                             : term.h * scale;
    });
  }
};

// The terms of one weight's and one bias's gradients.
template <class T>
struct ParameterTerms {
  struct Line {
    const T *x, *g;
    int64_t statistics;
  };
  struct Term {
    T standard, g;
  };
  Strided<const T> x;
  Strided<const T> d_out;
  Strided<const T> mean;
  const T* rstd;  // laid out as the mean is

  SAMEBITS_DEVICE Line line(int64_t index) const {
    return {x.line(index), d_out.line(index), mean.lines(index)};
  }
  SAMEBITS_DEVICE Term read(const Line& line, int64_t i) const {
    const int64_t at = line.statistics + mean.along(i);
    return {spec::standardize(line.x[x.along(i)], mean.data[at], rstd[at]), line.g[d_out.along(i)]};
  }
  SAMEBITS_DEVICE typename AddingPairs<T>::Value add(typename AddingPairs<T>::Value lane,
                                                     const Line& /*line*/, int64_t /*i*/,
                                                     Term term) const {
    return {spec::fma(term.standard, term.g, lane.first), lane.second + term.g};
  }
};

template <class T>
struct ParameterSink {
  T* d_weight;
  T* d_bias;

  SAMEBITS_DEVICE void operator()(int64_t index, typename AddingPairs<T>::Value totals) const {
    if (d_weight != nullptr) d_weight[index] = totals.first;
    if (d_bias != nullptr) d_bias[index] = totals.second;
  }
};

template <class T>
void parameter_gradients(const Queue& queue, const NormGradientArgs<T>& args) {
  const Norm<T>& norm = args.norm;
  const auto by_parameter = [&](const Input<T>& view) {
    return lines_of(view, norm.parameter_dims);
  };
  const ParameterTerms<T> terms{
      Strided<const T>(by_parameter(norm.x)), Strided<const T>(by_parameter(args.d_out)),
      Strided<const T>(by_parameter(repeated(norm, norm.mean, norm.statistics_dims))), norm.rstd};
  fold_lines<AddingPairs<T>>(queue, "a norm's gradient", terms, LineShape::of(by_parameter(norm.x)),
                             ParameterSink<T>{args.gradients.weight, args.gradients.bias});
}

template <class T>
LineShape shape_of(const Norm<T>& norm) {
  return LineShape::of(lines_of(norm.x, norm.statistics_dims));
}

}  // namespace

template <class T>
bool try_run(const Queue& queue, const NormArgs<T>& args) {
  const NormalizeLine<T> body{NormLines<T>(args.norm), args.bias, args.epsilon, args.running,
                              Strided<T>(lines_of(args.out, args.norm.statistics_dims))};
  return args.norm.x.layout.count() > 0 &&
         launch_whole_lines<T, kMostNormBlocks>(queue, "a norm", shape_of(args.norm), body);
}

template <class T>
bool try_run(const Queue& queue, const NormGradientArgs<T>& args) {
  const auto& [norm, measured, d_out, gradients] = args;
  if (norm.x.layout.count() == 0) return false;
  const bool one_weight = norm.has_one_weight_a_line();
  const LineGradients<T> body{NormLines<T>(norm),
                              one_weight,
                              measured || !one_weight,
                              Strided<const T>(lines_of(d_out, norm.statistics_dims)),
                              Strided<T>(lines_of(gradients.x, norm.statistics_dims)),
                              one_weight ? gradients.weight : nullptr,
                              one_weight ? gradients.bias : nullptr};
  if ((one_weight || gradients.x.data != nullptr) &&
      !launch_whole_lines<typename AddingPairs<T>::Value, kMostNormBlocks>(
          queue, "a norm's gradient", shape_of(norm), body)) {
    return false;
  }
  if (!one_weight && (gradients.weight != nullptr || gradients.bias != nullptr)) {
    parameter_gradients(queue, args);
  }
  return true;
}

SAMEBITS_FLOAT32(SAMEBITS_CUDA_FUSED_KERNEL, NormArgs)
SAMEBITS_FLOAT32(SAMEBITS_CUDA_FUSED_KERNEL, NormGradientArgs)

}  // namespace samebits::cuda

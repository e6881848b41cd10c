// A task takes one channel through all the passes of composite/normalization.cc, so that only the
// first waits for memory.
#include "cpu/batch_norm.h"

namespace samebits::cpu {
namespace {

constexpr uint32_t kChannelDims = 0b101;

template <class T>
bool has_planes(const View<T>& view) {
  return view.stride(2) == 1 && view.size(2) >= kMaxLanes;
}

template <class T>
bool is_by_channel(const Machine& machine, const Norm<T>& norm) {
  return machine.simd != nullptr && norm.x.layout.rank == 3 &&
         norm.statistics_dims == kChannelDims && norm.has_one_weight_a_line() &&
         has_planes(norm.x) && norm.x.layout.count() > 0 &&
         shares_well(norm.x.size(1), machine.pool.threads());
}

template <class T>
View<T> channel_of(const View<T>& view, int64_t channel) {
  return {&view(0, channel), view.layout.subset(kChannelDims)};
}

template <class T>
T channel_sum(const Machine& machine, Term term, const Input<T>& x, const Input<T>& y,
              const T* centre) {
  T sum = 0;
  run(machine, SumArgs<T>{term, lines_of(x, 0b11), lines_of(y, 0b11), centre, &sum});
  return sum;
}

}  // namespace

template <class T>
bool try_batch_norm(const Machine& machine, const NormArgs<T>& args) {
  const Norm<T>& norm = args.norm;
  if (!is_by_channel(machine, norm) || !has_planes(args.out)) return false;
  const int64_t terms = norm.x.size(0) * norm.x.size(2);
  parallel_tasks(machine.pool, norm.x.size(1), 2 * terms, [&](int64_t c) {
    const Input<T> x = channel_of(norm.x, c);
    const auto count = static_cast<double>(terms);
    const T mean = channel_sum<T>(machine, Term::value, x, x, nullptr) / static_cast<T>(count);
    const T squares = channel_sum(machine, Term::square, x, x, &mean);
    const auto update = [&](T* averages, T total, double divisor) {
      if (averages == nullptr) return;
      averages[c] = spec::running_average(averages[c], total, static_cast<T>(divisor),
                                          static_cast<T>(args.running.momentum));
    };
    update(args.running.mean, mean, 1);
    update(args.running.variance, squares, count - 1);
    norm.mean[c] = mean;
    norm.rstd[c] = static_cast<T>(spec::inverse_deviation(double{squares}, count, args.epsilon));
    machine.simd->loops<T>().normalize_channel(
        {x, mean, norm.rstd[c], norm.weight == nullptr ? 1 : norm.weight[c],
         args.bias == nullptr ? 0 : args.bias[c], channel_of(args.out, c)});
  });
  return true;
}

template <class T>
bool try_batch_norm_gradients(const Machine& machine, const NormGradientArgs<T>& args) {
  const Norm<T>& norm = args.norm;
  const typename Norm<T>::Gradients& gradients = args.gradients;
  if (!is_by_channel(machine, norm) || !args.measured || !has_planes(args.d_out) ||
      gradients.x.data == nullptr || !has_planes(gradients.x)) {
    return false;
  }
  const int64_t terms = norm.x.size(0) * norm.x.size(2);
  parallel_tasks(machine.pool, norm.x.size(1), 3 * terms, [&](int64_t c) {
    const Input<T> x = channel_of(norm.x, c);
    const Input<T> g = channel_of(args.d_out, c);
    const T centred = channel_sum<T>(machine, Term::product, x, g, norm.mean + c);
    const T plain = channel_sum<T>(machine, Term::value, g, g, nullptr);
    const T rstd = norm.rstd[c];
    if (gradients.bias != nullptr) gradients.bias[c] = plain;
    if (gradients.weight != nullptr) gradients.weight[c] = centred * rstd;
    const auto count = static_cast<T>(static_cast<double>(terms));
    machine.simd->loops<T>().channel_gradient(
        {x, g, norm.mean[c], plain / count, spec::norm_slope(centred, rstd, count),
         rstd * (norm.weight == nullptr ? 1 : norm.weight[c]), channel_of(gradients.x, c)});
  });
  return true;
}

SAMEBITS_INSTANTIATE(try_batch_norm)
SAMEBITS_INSTANTIATE(try_batch_norm_gradients)

}  // namespace samebits::cpu

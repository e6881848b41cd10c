#include "torch/support/ordering.h"

namespace samebits::bridge {
namespace {

// `run(lines, positions)` tries a kernel that writes `count` positions for each line.
template <class Run>
Tensor positions_in_lines(const Tensor& given, int64_t count, const Run& run) {
  if (!given.is_cpu() || given.dim() == 0 || given.numel() == 0) return {};
  decline_unknown_type(given.scalar_type());
  const Tensor x = (given.is_floating_point()          ? widened(given)
                    : given.scalar_type() == at::kLong ? given
                                                       : given.to(at::kInt))
                       .contiguous();
  Sizes sizes(x.sizes());
  sizes.back() = count;
  const Tensor positions = allocate_as(x, sizes, at::kLong);
  const auto run_as = [&]<class T>(T) {
    return run(OrderedLines<T>{x.const_data_ptr<T>(), x.numel() / x.size(-1), x.size(-1)},
               positions.mutable_data_ptr<int64_t>());
  };
  const bool is_done = x.is_floating_point()          ? with_real_type(x, run_as)
                       : x.scalar_type() == at::kLong ? run_as(int64_t{})
                                                      : run_as(int32_t{});
  return is_done ? positions : Tensor();
}

}  // namespace

Tensor sort_keys(const Tensor& tensor) {
  if (tensor.scalar_type() == at::kBool) return tensor.to(at::kByte);
  decline_unknown_type(tensor.scalar_type());
  if (!tensor.is_floating_point()) return tensor;
  const Tensor x = widened(tensor).contiguous();
  Tensor keys = allocate_as(x, x.sizes(), x.scalar_type() == at::kDouble ? at::kLong : at::kInt);
  with_real_type(x, [&]<class T>(T) {
    for_each(device(), x.numel(), 1,
             SortKeys<T>{in<T>(x).data, out<typename SortKeys<T>::Key>(keys).data});
  });
  return keys;
}

Tensor stable_order(const Tensor& x, int dim, bool descending) {
  // The order of integers keeps their strides, as PyTorch's does.
  if (x.is_floating_point() || x.is_contiguous()) {
    Tensor order = try_first_in_order(x, dim, descending, at_least_1d(x).size(dim));
    if (order.defined()) return order;
  }
  return std::get<1>(sort_keys(x).sort(true, dim, descending));
}

Tensor try_first_in_order(const Tensor& x, int dim, bool descending, int64_t count) {
  Tensor order = positions_in_lines(
      x.transpose(dim, -1), count, [&]<class T>(const OrderedLines<T>& lines, int64_t* positions) {
        return device().try_run(SortArgs<T>{lines, descending, count, positions});
      });
  if (!order.defined() || dim == x.dim() - 1) return order;
  return order.transpose(dim, -1).clone(at::MemoryFormat::Contiguous);
}

Tensor try_statistic(const Tensor& lines, Statistic statistic, int64_t rank) {
  return positions_in_lines(lines, 1, [&]<class T>(const OrderedLines<T>& in, int64_t* positions) {
    return device().try_run(StatisticArgs<T>{in, statistic, rank, positions});
  });
}

}  // namespace samebits::bridge

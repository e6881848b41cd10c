// Pointwise functions on operands of any type and layout.
//
// The inner loops (simd/map.cc) see only adjacent or repeated values of the compute type. Any other
// operand is gathered and converted through a small buffer, one chunk at a time.
#include <numeric>

#include "cpu/conversions.h"
#include "cpu/cursor.h"
#include "cpu/kernels.h"
#include "cpu/scalar_loops.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kChunk = 512;
// Shorter runs are gathered into whole chunks instead of being computed one by one.
constexpr int64_t kShortRun = 64;

// Sorts the dimensions so that the output is written in the order of its memory.
void order_by_output(MapArgs& args) {
  const int rank = args.out.layout.rank;
  int order[kMaxRank];
  std::iota(order, order + rank, 0);
  const auto outer = [&](int a, int b) {
    return args.out.layout[a].stride > args.out.layout[b].stride;
  };
  for (int* next = order; next != order + rank; ++next) {
    std::rotate(std::upper_bound(order, next, *next, outer), next, next + 1);
  }
  const auto reorder = [&](Operand& operand) {
    if (operand.data == nullptr) return;
    Layout layout;
    for (int d = 0; d < rank; ++d) layout.push(operand.layout[order[d]]);
    operand.layout = layout.merged();
  };
  std::for_each(args.in, args.in + arity(args.function), reorder);
  reorder(args.out);
}

// One operand's progress through a range of elements.
template <class T>
class Stream {
 public:
  void start(const Simd* simd, const Operand& operand, int64_t element) {
    simd_ = simd;
    operand_ = &operand;
    if (operand.data == nullptr) {
      std::fill_n(buffer_, kMaxLanes, static_cast<T>(operand.constant));
    } else {
      cursor_ = Cursor(operand.layout, element);
    }
  }

  // Shortens the next stretch to this operand's run, if that spares it the buffer.
  int64_t limit(int64_t count) const {
    if (operand_->data == nullptr) return count;
    const bool direct = cursor_.stride() == 0 || adjacent_values();
    if (!direct || operand_->layout.innermost().size < kShortRun) return lesser(count, kChunk);
    return lesser(count, cursor_.run());
  }

  // The next `count` values, readable up to `padded`. Sets `mask` as MapLoop expects.
  const T* read(int64_t count, int64_t padded, int64_t& mask) {
    mask = 0;
    if (operand_->data == nullptr) return buffer_;
    if (cursor_.stride() == 0 && count <= cursor_.run()) {
      widen(0, cursor_.offset(), kMaxLanes);
      cursor_.advance(count);
      return buffer_;
    }
    mask = -1;
    if (in_place(count, padded)) return take(count);
    cursor_.for_each_run(count, [&](auto... run) { widen(run...); });
    std::fill(buffer_ + count, buffer_ + padded, T{1});
    return buffer_;
  }

  // Where to compute the next `count` results. Pass it to `written` afterwards.
  T* destination(int64_t count, int64_t padded) {
    return in_place(count, padded) ? take(count) : buffer_;
  }

  void written(const T* results, int64_t count) {
    if (results != buffer_) return;
    visit_type(operand_->type, [&]<class Stored>(Stored) {
      const int64_t stride = cursor_.stride();
      cursor_.for_each_run(count, [&](int64_t done, int64_t offset, int64_t length) {
        narrow_run(simd_, static_cast<Stored*>(operand_->data) + offset, stride, results + done,
                   length);
      });
    });
  }

 private:
  bool adjacent_values() const { return cursor_.stride() == 1 && operand_->type == type_of<T>(); }

  bool in_place(int64_t count, int64_t padded) const {
    return count == padded && count <= cursor_.run() && adjacent_values();
  }

  T* take(int64_t count) {
    T* values = static_cast<T*>(operand_->data) + cursor_.offset();
    cursor_.advance(count);
    return values;
  }

  void widen(int64_t done, int64_t offset, int64_t length) {
    visit_type(operand_->type, [&]<class Stored>(Stored) {
      const Stored* from = static_cast<const Stored*>(operand_->data) + offset;
      widen_run(simd_, buffer_ + done, from, cursor_.stride(), length);
    });
  }

  const Simd* simd_ = nullptr;
  const Operand* operand_ = nullptr;
  Cursor cursor_;
  alignas(64) T buffer_[kChunk];
};

template <class T>
void map_range(const Simd* simd, const MapArgs& args, MapLoop<T> loop, int lanes, int64_t begin,
               int64_t end) {
  const int inputs = arity(args.function);
  Stream<T> out;
  Stream<T> in[kMaxArity];
  out.start(simd, args.out, begin);
  for (int k = 0; k < inputs; ++k) in[k].start(simd, args.in[k], begin);
  while (begin < end) {
    int64_t count = out.limit(end - begin);
    for (int k = 0; k < inputs; ++k) count = in[k].limit(count);
    if (count > lanes) count &= -int64_t{lanes};
    const int64_t padded = std::max<int64_t>(count, lanes);
    const T* values[kMaxArity];
    int64_t masks[kMaxArity];
    for (int k = 0; k < inputs; ++k) values[k] = in[k].read(count, padded, masks[k]);
    T* results = out.destination(count, padded);
    loop(results, values, masks, padded);
    out.written(results, count);
    begin += count;
  }
}

template <class T>
void map_all(const Machine& machine, const MapArgs& args, MapLoop<T> loop, int lanes) {
  const int64_t count = args.out.layout.count();
  // Threads part at whole cache lines.
  parallel_ranges(machine.pool, ceil_div(count, kShortRun), kShortRun,
                  [&](int64_t begin, int64_t end) {
                    map_range(machine.simd, args, loop, lanes, begin * kShortRun,
                              lesser(end * kShortRun, count));
                  });
}

template <class T>
void map_in(const Machine& machine, const MapArgs& args) {
  if (machine.simd != nullptr) {
    const Loops<T>& loops = machine.simd->loops<T>();
    if (const auto loop = loops.map_loop(args.function))
      return map_all(machine, args, loop, loops.lanes);
  }
  map_all(machine, args, scalar_loop<T>(args.function), 1);
}

void map_ordered(const Machine& machine, const MapArgs& args) {
  args.compute == Type::float64 ? map_in<double>(machine, args) : map_in<float>(machine, args);
}

template <class T>
bool try_copy(const Machine& machine, const MapArgs& args) {
  const Operand& from = args.in[0];
  if (machine.simd == nullptr || args.function != Function::identity || from.data == nullptr ||
      from.type != type_of<T>() || args.out.type != type_of<T>() ||
      bytes_of(args.compute) < int{sizeof(T)}) {
    return false;
  }
  copy<T>(machine, {static_cast<T*>(args.out.data), args.out.layout},
          {static_cast<const T*>(from.data), from.layout});
  return true;
}

}  // namespace

void run(const Machine& machine, const MapArgs& args) {
  if (try_copy<float>(machine, args) || try_copy<double>(machine, args)) return;
  if (args.out.layout.rank == 1) return map_ordered(machine, args);
  MapArgs ordered = args;
  order_by_output(ordered);
  map_ordered(machine, ordered);
}

}  // namespace samebits::cpu

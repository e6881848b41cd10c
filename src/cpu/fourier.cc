// Fourier transforms of many lines. A strip of them is transposed, so that simd/fourier.cc takes
// one line in each lane.
#include <vector>

#include "cpu/buffer.h"
#include "cpu/copy.h"
#include "spec/fourier_lines.h"

namespace samebits::cpu {
namespace {

// Bounds each thread's buffers.
constexpr int64_t kLongestStripTransform = 1 << 19;

// The offset of each real number of a line.
std::vector<int64_t> parts_of(Layout::Dim along, int64_t parts) {
  const auto [count, stride] = along;
  std::vector<int64_t> offsets(count * parts);
  for (int64_t i = 0; i < count * parts; ++i) offsets[i] = i / parts * stride + i % parts;
  return offsets;
}

// Whether only the two parts of each number are adjacent, which gives a transposition nothing to
// work with.
bool has_scattered_pairs(int64_t stride, int64_t parts) { return parts == 2 && stride != 2; }

// Calls move(an element of the tensor, its place in the strip) for `count` lines of such pairs.
template <class Element, class T, class Move>
void move_pairs(Element* data, const int64_t* lines, int64_t count, Layout::Dim along, T* strip,
                int64_t width, Move move) {
  for (int64_t k = 0; k < along.size; ++k, data += along.stride, strip += 2 * width) {
    for (int64_t i = 0; i < count; ++i) {
      move(data[lines[i]], strip[i]);
      move(data[lines[i] + 1], strip[width + i]);
    }
  }
}

// One thread's strip, as [real number of a line, line].
template <class T>
class StripTransformer {
 public:
  StripTransformer(const Simd& simd, const FourierArgs<T>& args)
      : simd_(simd),
        args_(args),
        width_(simd.loops<T>().lanes),
        lanes_(simd.loops<double>().lanes),
        x_parts_(args.plan.kind == FourierKind::from_real ? 1 : 2),
        out_parts_(args.plan.kind == FourierKind::to_real ? 1 : 2),
        given_{out_parts_ == 1 ? args.plan.length / 2 + 1 : args.plan.length,
               args.x.along[0].stride},
        sources_(parts_of(given_, x_parts_)),
        targets_(parts_of(args.out.along[0], out_parts_)),
        rows_(parts_of({std::max(std::ssize(sources_), std::ssize(targets_)), width_}, 1)),
        strip_(allocate<T>(std::ssize(rows_) * width_)),
        scratch_(allocate<double>(4 * args.plan.padded * lanes_)) {}

  void transform(int64_t first, int64_t count) const {
    read(first, count);
    for (int64_t lane = 0; lane < count; lane += lanes_) {
      simd_.loops<T>().fourier_strip({args_.plan, args_.scale, &strip_[lane], x_parts_ * width_,
                                      out_parts_ * width_, args_.out.along[0].size,
                                      scratch_.get()});
    }
    write(first, count);
  }

 private:
  // Beyond the last line, that line is read again.
  void read(int64_t first, int64_t count) const {
    int64_t lines[kMaxLanes];
    for (int64_t i = 0; i < width_; ++i)
      lines[i] = args_.x.lines.offset(first + lesser(i, count - 1));
    if (has_scattered_pairs(given_.stride, x_parts_)) {
      return move_pairs(args_.x.data, lines, width_, given_, strip_.get(), width_,
                        [](T from, T& to) { to = from; });
    }
    simd_.storage<T>().pack({strip_.get(), rows_.data()}, {args_.x.data, sources_.data()},
                            std::ssize(sources_), lines, width_);
  }

  void write(int64_t first, int64_t count) const {
    const Lines<T>& out = args_.out;
    int64_t lines[kMaxLanes];
    for (int64_t i = 0; i < count; ++i) lines[i] = out.lines.offset(first + i);
    if (has_scattered_pairs(out.along[0].stride, out_parts_)) {
      return move_pairs(out.data, lines, count, out.along[0], strip_.get(), width_,
                        [](T& to, T from) { to = from; });
    }
    for (int64_t at = 0; at < std::ssize(targets_); at += kMaxSpread) {
      spread(simd_, out.data, {&targets_[at], lines}, &strip_[at * width_], width_,
             lesser(kMaxSpread, std::ssize(targets_) - at), count);
    }
  }

  const Simd& simd_;
  const FourierArgs<T>& args_;
  int64_t width_, lanes_, x_parts_, out_parts_;
  Layout::Dim given_;
  std::vector<int64_t> sources_, targets_, rows_;
  Buffer<T> strip_;
  Buffer<double> scratch_;
};

}  // namespace

template <class T>
bool try_run(const Machine& machine, const FourierArgs<T>& args) {
  const FourierPlan& plan = args.plan;
  const int64_t lines = args.x.lines.count();
  if (machine.simd == nullptr || lines < 2 || plan.padded > kLongestStripTransform) return false;
  const int64_t width = machine.simd->loops<T>().lanes;
  parallel_ranges(machine.pool, ceil_div(lines, width), 32 * plan.padded,
                  [&](int64_t begin, int64_t end) {
                    const StripTransformer<T> strip(*machine.simd, args);
                    for (int64_t first = begin * width; first < end * width; first += width) {
                      strip.transform(first, lesser(width, lines - first));
                    }
                  });
  return true;
}

SAMEBITS_REAL_TYPES(SAMEBITS_CPU_FUSED_KERNEL, FourierArgs)

}  // namespace samebits::cpu

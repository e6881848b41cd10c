// A digest is a sum of integers, so warps may add their parts in any order.
#include "cuda/kernels.h"
#include "cuda/sums.h"
#include "spec/digest.h"

namespace samebits::cuda {
namespace {

using Word = unsigned long long;  // as atomicAdd spells it

template <class Bits>
struct DigestPart {
  static constexpr int kThreads = 256;
  static constexpr int64_t kElements = 16 * int64_t{kThreads};
  DigestArgs args;
  int64_t count;
  Word* total;

  SAMEBITS_DEVICE void operator()() const {
    const int64_t first = block_in_grid() * kElements;
    Word sum = 0;
    for (int64_t i = first + thread_in_block(); i < lesser(first + kElements, count);
         i += kThreads) {
      sum += spec::digest_element<Bits>(args, i);
    }
    sum = fold_lanes<spec::Addition<Word>>(sum);
    if (thread_in_block() % kWarp == 0) atomicAdd(total, sum);
  }
};

template <class Bits>
void add_digest(const Queue& queue, DigestArgs args, Word* total) {
  args.layout = args.layout.merged();
  const int64_t count = args.layout.count();
  launch(queue, "a digest", ceil_div(count, DigestPart<Bits>::kElements),
         DigestPart<Bits>{args, count, total});
}

}  // namespace

void run(const Queue& queue, const DigestArgs& args) {
  const Scratch<Word> total(queue.device, 1);
  check(cudaMemsetAsync(total.data, 0, sizeof(Word), queue.stream), "a digest");
  switch (args.bytes) {
    case 1: add_digest<std::uint8_t>(queue, args, total.data); break;
    case 2: add_digest<std::uint16_t>(queue, args, total.data); break;
    case 4: add_digest<uint32_t>(queue, args, total.data); break;
    default: add_digest<uint64_t>(queue, args, total.data);
  }
  check(cudaMemcpyAsync(args.out, total.data, sizeof(Word), cudaMemcpyDeviceToHost, queue.stream),
        "a digest");
  check(cudaStreamSynchronize(queue.stream), "a digest");
}

}  // namespace samebits::cuda

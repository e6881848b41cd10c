// Adding terms into destinations that an index chooses.
#pragma once

#include "spec/reduce.h"

namespace samebits {

// In each line, term i goes to destination index[i]; a negative index drops the term. Terms and
// destinations are runs of `width` adjacent elements. Each `along` has one dimension, and indices
// lie below out's size in it.
template <class T>
struct ScatterArgs {
  Lines<T> out;
  Lines<const T> source;
  Lines<const int64_t> index;
  int64_t width = 1;
  T scale = 1;
  // For a backend that can check them as it goes: it must fail unless each lies in out.
  bool checks_indices = false;
};

namespace spec {

// A destination's new value. `terms` are the positions that chose it, ascending; without any, the
// destination is left alone.
template <class T>
SAMEBITS_INLINE T scattered_element(const T* source, int64_t stride, const int64_t* terms,
                                    int64_t count, T scale, T old) {
  ChainSum<T> sum;
  for (int64_t i = 0; i < count; ++i) sum.add(source[terms[i] * stride]);
  return sum.total() * scale + old;
}

}  // namespace spec

enum class Fold : std::uint8_t { sum, product, maximum, minimum };

// Any fold but the sum, from each line's indices in stable ascending order and the positions
// that they came from. A body for `for_each` over (line, sorted term, element of the run).
template <class T>
struct SortedScatter {
  Fold fold;
  Lines<T> out;
  Lines<const T> source;
  const int64_t* sorted;
  const int64_t* positions;
  int64_t width;

  SAMEBITS_INLINE void operator()(int64_t element) const {
    const int64_t terms = source.along[0].size;
    const int64_t first = element / width;
    const int64_t line = first / terms;
    const int64_t index = sorted[first];
    // The first term of each destination does the work.
    if (index < 0 || (first % terms > 0 && sorted[first - 1] == index)) return;
    const T* from = source.line(line) + element % width;
    T& to = out.line(line)[index * out.along[0].stride + element % width];
    const auto for_each_term = [&](const auto& use) {
      for (int64_t i = first; i < (line + 1) * terms && sorted[i] == index; ++i) {
        use(from[positions[i] * source.along[0].stride]);
      }
    };
    if (fold == Fold::product) {
      using Rule = spec::UnboundedMultiplication<T>;
      spec::Chain<Rule> product;
      for_each_term([&](T term) { product.add(term); });
      to = static_cast<T>(Rule::combine(product.total(), to));
    } else {
      for_each_term([&](T term) {
        to = fold == Fold::maximum ? spec::maximum(to, term) : spec::minimum(to, term);
      });
    }
  }
};

}  // namespace samebits

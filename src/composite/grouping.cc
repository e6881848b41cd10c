#include "composite/grouping.h"

#include <algorithm>
#include <numeric>

#include "spec/element_type.h"

namespace samebits::composite {

template <class T>
void group_terms(std::span<const int64_t> index, std::span<int64_t> bounds, const int64_t* rows,
                 const T* weights, int64_t* grouped_rows, T* grouped_weights) {
  // Each group's bound moves from its start to its end. The dropped terms are the first group.
  std::ranges::fill(bounds, 0);
  for (const int64_t destination : index) ++bounds[destination + 1];
  std::exclusive_scan(bounds.begin(), bounds.end(), bounds.begin(), int64_t{0});
  for (std::size_t term = 0; term < index.size(); ++term) {
    const int64_t place = bounds[index[term] + 1]++;
    grouped_rows[place] = rows[term];
    if (weights != nullptr) grouped_weights[place] = weights[term];
  }
}

SAMEBITS_INSTANTIATE(group_terms)

}  // namespace samebits::composite

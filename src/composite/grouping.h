// A counting sort on the host, which groups the terms of WeightedRowSums by their destinations.
#pragma once

#include <cstdint>
#include <span>

namespace samebits::composite {

// Each index is -1, which drops its term, or below the number of bounds less 1. The order within a
// group is kept. The weights are optional.
template <class T>
void group_terms(std::span<const std::int64_t> index, std::span<std::int64_t> bounds,
                 const std::int64_t* rows, const T* weights, std::int64_t* grouped_rows,
                 T* grouped_weights);

}  // namespace samebits::composite

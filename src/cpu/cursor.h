// Walks a layout's elements in row-major order without dividing at each step.
#pragma once

#include "spec/layout.h"

namespace samebits::cpu {

class Cursor {
 public:
  Cursor() {}  // NOLINT(modernize-use-equals-default): leaves the indices unwritten

  // `layout` must have at least one dimension and one element, and outlive the cursor.
  Cursor(const Layout& layout, int64_t element) : layout_(&layout), last_(layout.rank - 1) {
    for (int d = last_; d >= 0; --d) {
      const bool fits = element < layout[d].size;
      index_[d] = fits ? element : element % layout[d].size;
      element = fits ? 0 : element / layout[d].size;
      offset_ += index_[d] * layout[d].stride;
    }
  }

  int64_t offset() const { return offset_; }
  int64_t stride() const { return (*layout_)[last_].stride; }
  // How many elements, from this one on, lie `stride()` apart.
  int64_t run() const { return (*layout_)[last_].size - index_[last_]; }

  bool is_adjacent(int64_t count) const { return count == 1 || (stride() == 1 && count <= run()); }

  // `count` is at most `run()`.
  void advance(int64_t count) {
    const Layout& layout = *layout_;
    index_[last_] += count;
    offset_ += count * stride();
    for (int d = last_; d > 0 && index_[d] == layout[d].size; --d) {
      offset_ += layout[d - 1].stride - index_[d] * layout[d].stride;
      index_[d] = 0;
      ++index_[d - 1];
    }
  }

  // Passes the next `count` elements as runs: visit(elements before, offset, length).
  template <class Visit>
  void for_each_run(int64_t count, Visit visit) {
    for (int64_t done = 0; done < count;) {
      const int64_t length = lesser(run(), count - done);
      visit(done, offset_, length);
      advance(length);
      done += length;
    }
  }

  void take_offsets(int64_t count, int64_t* offsets) {
    const int64_t step = stride();
    for_each_run(count, [&](int64_t done, int64_t offset, int64_t length) {
      for (int64_t i = 0; i < length; ++i) offsets[done + i] = offset + i * step;
    });
  }

 private:
  const Layout* layout_ = nullptr;
  int last_ = 0;
  int64_t offset_ = 0;
  int64_t index_[kMaxRank];
};

inline void fill_offsets(int64_t* offsets, int64_t count, int64_t stride) {
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * stride;
}

inline bool adjacent(const int64_t* offsets, int64_t count) {
  for (int64_t i = 1; i < count; ++i) {
    if (offsets[i] != offsets[0] + i) return false;
  }
  return true;
}

}  // namespace samebits::cpu

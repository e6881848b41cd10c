// What samebits asks of the system's memory manager. All of it is for speed alone.
#pragma once

#include <cstddef>

namespace samebits::platform {

// Has malloc map each block of `mapped_bytes` or more, and keep up to `slack_bytes` of free memory.
// It does nothing if the user has chosen malloc's settings.
void set_malloc_thresholds(int mapped_bytes, int slack_bytes);

// Zeroes private memory of at least a page, without touching it. Returns false if it did nothing.
bool zero_lazily(char* begin, std::size_t bytes);

// For a block of at least 4 MiB.
void prefer_huge_pages(char* begin, std::size_t bytes);

}  // namespace samebits::platform

// A file through which the processes of one run share their findings.
#pragma once

#include "samebits/samebits.h"

namespace samebits::bridge {

class Journal {
 public:
  // Owns `descriptor`, which must be open for reading and appending.
  explicit Journal(int descriptor) : descriptor_(descriptor) {}
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  // One line. The finding's text must hold no tab or line break.
  static std::string encode(const Finding& finding);
  // Skips lines that start with '#', which are Python's.
  static std::vector<Finding> decode(const std::string& text);

  // Throws std::system_error.
  void append(const Finding& finding) const;

  // What any process has appended since the last call.
  std::vector<Finding> read_new();

 private:
  int descriptor_;
  std::int64_t read_ = 0;
};

}  // namespace samebits::bridge

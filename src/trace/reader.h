// Reads a recording record by record, in bounded memory.
#pragma once

#include <deque>
#include <fstream>
#include <stdexcept>

#include "trace/recording.h"

namespace samebits::trace {

// A missing, foreign, damaged or newer file. The message names it.
struct Unreadable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The files of processes that ran one after another, which read as one recording.
using Chain = std::vector<std::string>;

class Reader {
 public:
  explicit Reader(Chain paths);

  // Moves to the next op, step, note or timing, or to Record::end. What it read lasts until the
  // next call.
  Record next();

  const Op& op() const { return op_; }
  const Step& step() const { return step_; }
  const Note& note() const { return note_; }
  const Timing& timing() const { return timing_; }

  const Settings& settings() const { return settings_; }  // of the first file
  // How many came before the current record.
  uint64_t ops() const { return ops_; }
  uint64_t steps() const { return steps_; }
  bool in_later_process() const { return opened_ > 1; }
  // Whether any file so far stopped without its last record.
  bool cut_short() const { return cut_short_; }

 private:
  void open_next();
  bool fill(std::size_t count);
  std::string_view next_frame();
  Record decode(std::string_view frame);
  [[noreturn]] void refuse(const std::string& why) const;

  Chain paths_;
  std::size_t opened_ = 0;
  std::ifstream file_;
  std::string buffer_;
  std::size_t used_ = 0;
  uint64_t offset_ = 0;  // in the file, of the buffer's start
  std::deque<Name> all_names_;
  std::vector<const Name*> names_;

  Settings settings_;
  Record current_ = Record::end;
  Op op_;
  Step step_;
  Note note_;
  Timing timing_;
  uint64_t ops_ = 0;
  uint64_t steps_ = 0;
  bool cut_short_ = false;
};

}  // namespace samebits::trace

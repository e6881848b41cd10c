// Streams a recording to a file, in constant memory.
#pragma once

#include <unordered_map>

#include "trace/recording.h"

namespace samebits::trace {

class Writer {
 public:
  // Owns `descriptor`. Names must outlive the writer.
  Writer(int descriptor, const Settings& settings);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  // Writes nothing, so that a forked child can drop its copy.
  ~Writer();

  void write(const Op& op);
  void write(const Step& step);  // and flushes
  void write(const Note& note);
  void write(const Timing& timing);
  void finish();

  // The errno of the first write that failed, after which nothing more is written; or 0.
  int error() const { return error_; }

 private:
  void begin(Record kind);
  void put_name(const Name* name);
  void put_values(const std::vector<Value>& values);
  void commit(std::string_view record);
  void flush();

  int descriptor_;
  int error_ = 0;
  std::string record_;
  std::string unwritten_;
  std::unordered_map<const Name*, uint32_t> numbers_{{&kNoName, 0}};
};

}  // namespace samebits::trace

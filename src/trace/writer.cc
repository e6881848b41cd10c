#include "trace/writer.h"

#include <unistd.h>

#include <cerrno>

#include "trace/encoding.h"

namespace samebits::trace {
namespace {

constexpr std::size_t kBufferBytes = 1 << 16;

}  // namespace

Writer::Writer(int descriptor, const Settings& settings)
    : descriptor_(descriptor), unwritten_(kMagic) {
  put_word(unwritten_, kFormatVersion);
  begin(Record::settings);
  for (const auto& [name, value] : settings) {
    put_text(record_, name);
    put_text(record_, value);
  }
  commit(record_);
  flush();
}

Writer::~Writer() { close(descriptor_); }

void Writer::write(const Op& op) {
  begin(Record::op);
  for (const Name* name : {op.name, op.module, op.line}) put_name(name);
  put_word(record_, op.flags);
  put_word(record_, op.stack);
  put_word(record_, op.arguments);
  if (op.has(Op::kDraws)) put_word(record_, op.generator);
  put_values(op.inputs);
  put_values(op.outputs);
  commit(record_);
}

void Writer::write(const Step& step) {
  begin(Record::step);
  put_word(record_, step.fingerprint);
  put_name(step.line);
  put_number(record_, step.tensors.size());
  for (const auto& [name, digest] : step.tensors) {
    put_name(name);
    put_word(record_, digest);
  }
  commit(record_);
  flush();
}

void Writer::write(const Note& note) {
  begin(Record::note);
  for (const Name* name : {note.kind, note.line, note.subject}) put_name(name);
  put_word(record_, note.key);
  put_word(record_, note.value);
  commit(record_);
}

void Writer::write(const Timing& timing) {
  begin(Record::timing);
  put_name(timing.module);
  put_name(timing.op);
  put_number(record_, timing.calls);
  put_number(record_, timing.nanoseconds);
  commit(record_);
}

void Writer::finish() {
  begin(Record::end);
  commit(record_);
  flush();
}

void Writer::begin(Record kind) { record_.assign(1, static_cast<char>(kind)); }

void Writer::put_name(const Name* name) {
  auto found = numbers_.find(name);
  if (found == numbers_.end() && numbers_.size() < kMaxNames) {
    commit(static_cast<char>(Record::name) + name->text.substr(0, kMaxNameBytes));
    found = numbers_.emplace(name, numbers_.size()).first;
  }
  put_number(record_, found == numbers_.end() ? 0 : found->second);
}

void Writer::put_values(const std::vector<Value>& values) {
  put_number(record_, values.size());
  for (const Value& value : values) {
    put_word(record_, value.digest);
    put_name(value.type);
    put_text(record_, value.sizes);
    put_number(record_, value.age);
    put_name(value.allocated_at);
  }
}

void Writer::commit(std::string_view record) {
  if (record.size() > kMaxRecordBytes && error_ == 0) {
    flush();
    error_ = EMSGSIZE;
  }
  if (error_ != 0) return;
  put_word(unwritten_, framed_length(static_cast<uint32_t>(record.size())));
  unwritten_.append(record);
  put_word(unwritten_, checksum(record));
  if (unwritten_.size() >= kBufferBytes) flush();
}

void Writer::flush() {
  for (std::string_view rest = unwritten_; !rest.empty() && error_ == 0;) {
    const ssize_t count = ::write(descriptor_, rest.data(), rest.size());
    if (count >= 0) rest.remove_prefix(count);
    if (count < 0 && errno != EINTR) error_ = errno;
  }
  unwritten_.clear();
}

}  // namespace samebits::trace

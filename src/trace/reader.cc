#include "trace/reader.h"

#include <filesystem>
#include <utility>

#include "trace/encoding.h"

namespace samebits::trace {
namespace {

constexpr std::size_t kBlockBytes = 1 << 15;

}  // namespace

Reader::Reader(Chain paths) : paths_(std::move(paths)) { open_next(); }

Record Reader::next() {
  ops_ += current_ == Record::op ? 1 : 0;
  steps_ += current_ == Record::step ? 1 : 0;
  while (file_.is_open()) {
    const std::string_view frame = next_frame();
    try {
      current_ = frame.empty() ? Record::end : decode(frame);
    } catch (const Malformed&) {
      refuse("is damaged before byte " + std::to_string(offset_ + used_));
    }
    if (current_ == Record::end) {
      cut_short_ = cut_short_ || frame.empty();
      if (!frame.empty() && fill(1)) refuse("is damaged: it goes on after its end");
      open_next();
    } else if (current_ != Record::name && current_ != Record::settings) {
      return current_;
    }
  }
  return current_ = Record::end;
}

void Reader::open_next() {
  file_.close();
  if (opened_ == paths_.size()) return;
  const std::string& path = paths_[opened_++];
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) {
    refuse(error ? "cannot be read: " + error.message() : "is not a file");
  }
  file_.open(path, std::ios::binary);
  if (!file_.is_open()) refuse("cannot be opened");
  buffer_.clear();
  used_ = offset_ = 0;
  names_ = {&kNoName};
  all_names_.clear();
  if (!fill(kMagic.size() + sizeof(uint32_t)) || !buffer_.starts_with(kMagic)) {
    refuse(buffer_.empty() ? "is empty" : "is not a samebits recording");
  }
  const auto version = Fields(std::string_view(buffer_).substr(kMagic.size())).word<uint32_t>();
  if (version == 0) refuse("is damaged: its format version is 0");
  if (version > kFormatVersion) {
    refuse("has format version " + std::to_string(version) + ", and this samebits reads up to " +
           std::to_string(kFormatVersion) + ". Upgrade samebits.");
  }
  used_ = kMagic.size() + sizeof(uint32_t);
}

// Makes `count` unused bytes available, if the file has them.
bool Reader::fill(std::size_t count) {
  if (buffer_.size() - used_ >= count) return true;
  offset_ += used_;
  buffer_.erase(0, std::exchange(used_, 0));
  const std::size_t kept = buffer_.size();
  buffer_.resize(std::max(count, kBlockBytes));
  file_.read(&buffer_[kept], static_cast<std::streamsize>(buffer_.size() - kept));
  if (file_.bad()) refuse("cannot be read");
  buffer_.resize(kept + file_.gcount());
  return buffer_.size() >= count;
}

// Empty where the file stops before the record does.
std::string_view Reader::next_frame() {
  const auto damaged = [&] { refuse("is damaged at byte " + std::to_string(offset_ + used_)); };
  if (!fill(sizeof(uint32_t))) return {};
  const auto framed = Fields(std::string_view(buffer_).substr(used_)).word<uint32_t>();
  const uint32_t length = framed & 0xffffff;
  if (framed != framed_length(length) || length == 0 || length > kMaxRecordBytes) damaged();
  if (!fill(length + 2 * sizeof(uint32_t))) return {};
  Fields fields(std::string_view(buffer_).substr(used_ + sizeof(uint32_t)));
  const std::string_view frame = fields.take(length);
  if (fields.word<uint32_t>() != checksum(frame)) damaged();
  used_ += length + 2 * sizeof(uint32_t);
  return frame;
}

Record Reader::decode(std::string_view frame) {
  Fields fields(frame);
  const auto name = [&] {
    const uint64_t number = fields.number();
    if (number >= names_.size()) throw Malformed{};
    return names_[number];
  };
  const auto read_values = [&](std::vector<Value>& values) {
    values.resize(fields.count());
    for (Value& value : values) {
      value = {fields.word<uint64_t>(), name(), fields.text(), fields.number(), name()};
    }
  };
  const auto kind = fields.word<Record>();
  switch (kind) {
    case Record::end: break;
    case Record::settings:
      if (names_.size() > 1 || (opened_ == 1 && !settings_.empty())) throw Malformed{};
      while (!fields.empty()) {
        const std::pair<std::string_view, std::string_view> entry{fields.text(), fields.text()};
        if (opened_ == 1) settings_.emplace(entry);
      }
      break;
    case Record::name:
      if (names_.size() == kMaxNames || frame.size() > kMaxNameBytes + 1) throw Malformed{};
      names_.push_back(&all_names_.emplace_back(std::string(fields.take(frame.size() - 1))));
      break;
    case Record::op:
      for (const Name** field : {&op_.name, &op_.module, &op_.line}) *field = name();
      op_.flags = fields.word<std::uint8_t>();
      op_.stack = fields.word<uint64_t>();
      op_.arguments = fields.word<uint64_t>();
      op_.generator = op_.has(Op::kDraws) ? fields.word<uint64_t>() : 0;
      read_values(op_.inputs);
      read_values(op_.outputs);
      break;
    case Record::step:
      step_.fingerprint = fields.word<uint64_t>();
      step_.line = name();
      step_.tensors.resize(fields.count());
      for (auto& tensor : step_.tensors) tensor = {name(), fields.word<uint64_t>()};
      break;
    case Record::note:
      note_ = {name(), name(), name(), fields.word<uint64_t>(), fields.word<uint64_t>()};
      break;
    case Record::timing: timing_ = {name(), name(), fields.number(), fields.number()}; break;
    default: throw Malformed{};
  }
  if (!fields.empty()) throw Malformed{};
  return kind;
}

void Reader::refuse(const std::string& why) const {
  throw Unreadable(paths_[opened_ - 1] + ' ' + why);
}

}  // namespace samebits::trace

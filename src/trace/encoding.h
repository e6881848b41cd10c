// The bytes of a recording, shared by its writer and its reader.
#pragma once

#include <bit>
#include <stdexcept>

#include "trace/recording.h"

namespace samebits::trace {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::string_view kMagic = "\x89samebits\r\n\x1a";
inline constexpr uint32_t kFormatVersion = 1;
// These bound a reader's memory, whatever a file claims.
inline constexpr uint32_t kMaxRecordBytes = 1 << 22;
inline constexpr std::size_t kMaxNameBytes = 1 << 10;
inline constexpr std::size_t kMaxNames = 1 << 17;

// A record's length with a check byte on top, so that a damaged one is not taken for a cut.
inline uint32_t framed_length(uint32_t length) {
  return length | static_cast<uint32_t>(combine(0, length)) << 24;
}

inline uint32_t checksum(std::string_view bytes) {
  return static_cast<uint32_t>(digest_bytes(bytes));
}

template <class Word>
void put_word(std::string& bytes, Word word) {
  bytes.append(reinterpret_cast<const char*>(&word), sizeof(word));
}

// Seven bits at a time, lowest first.
inline void put_number(std::string& bytes, uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes.push_back(static_cast<char>(number | 0x80));
  bytes.push_back(static_cast<char>(number));
}

inline void put_text(std::string& bytes, std::string_view text) {
  put_number(bytes, text.size());
  bytes.append(text);
}

struct Malformed {};

// Each member throws Malformed at the end of the bytes.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) throw Malformed{};
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class Word>
  Word word() {
    Word word;
    std::memcpy(&word, take(sizeof(word)).data(), sizeof(word));
    return word;
  }

  uint64_t number() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = word<std::uint8_t>();
      number |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return number;
    }
    throw Malformed{};
  }

  std::string_view text() { return take(number()); }

  // Of things that take at least eight bytes each.
  std::size_t count() {
    const uint64_t count = number();
    if (count > rest_.size() / 8) throw Malformed{};
    return count;
  }

 private:
  std::string_view rest_;
};

}  // namespace samebits::trace

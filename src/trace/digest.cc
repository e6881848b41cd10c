#include "trace/digest.h"

#include <bit>
#include <cinttypes>
#include <cstdio>

#include "spec/digest.h"

namespace samebits::trace {
namespace {

template <class Bits>
uint64_t digest_as(const Elements& elements) {
  uint64_t sum = 0;
  for (int64_t i = 0; i < elements.count; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, static_cast<const char*>(elements.data) + i * sizeof(Bits), sizeof(Bits));
    const uint64_t value = spec::canonical_bits(bits, elements.infinity_bits);
    sum += mix(mix((i + 1) * kGoldenRatio) ^ value);
  }
  return sum;
}

}  // namespace

uint64_t digest_elements(const Elements& elements) {
  switch (elements.bytes) {
    case 1: return digest_as<std::uint8_t>(elements);
    case 2: return digest_as<std::uint16_t>(elements);
    case 4: return digest_as<uint32_t>(elements);
    default: return digest_as<uint64_t>(elements);
  }
}

uint64_t digest_bytes(std::string_view bytes) {
  uint64_t digest = bytes.size();
  for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), sizeof(uint64_t)))) {
    uint64_t word = 0;
    if (bytes.size() >= sizeof(word)) {
      std::memcpy(&word, bytes.data(), sizeof(word));
    } else {
      for (std::size_t i = 0; i < bytes.size(); ++i)
        word |= uint64_t{static_cast<std::uint8_t>(bytes[i])} << 8 * i;
    }
    digest = std::rotl((digest ^ word) * kGoldenRatio, 29);
  }
  return mix(digest);
}

std::string to_hex(uint64_t digest) {
  char text[17];
  std::snprintf(text, sizeof(text), "%016" PRIx64, digest);
  return text;
}

}  // namespace samebits::trace

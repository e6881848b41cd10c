// torchvision's image ops. A lossless format defines every pixel, so any library decodes it alike.
// What a lossy decoder or encoder gives depends on its version, and stays reported.
#include "torch/support/op_registry.h"

namespace samebits::bridge {
namespace {

// torchvision's ImageReadMode.
enum class ReadMode : std::uint8_t { unchanged, gray, gray_alpha, rgb, rgb_alpha };

// Empty unless the tensor is what a decoder takes.
std::string_view encoded_bytes(const Tensor& data) {
  if (!data.is_cpu() || data.layout() != at::kStrided || !data.has_storage()) return {};
  if (data.scalar_type() != at::kByte || data.dim() != 1 || !data.is_contiguous()) return {};
  return {static_cast<const char*>(data.const_data_ptr()), static_cast<std::size_t>(data.numel())};
}

std::string_view bytes_after(std::string_view bytes, std::size_t count) {
  return bytes.substr(std::min(count, bytes.size()));
}

std::size_t chunk_length(std::string_view chunk, std::initializer_list<int> from_highest_byte) {
  std::size_t length = 0;
  for (const int at : from_highest_byte) length = length << 8 | static_cast<uint8_t>(chunk[at]);
  return length;
}

// A chunk is its length, its name, its data and a checksum.
bool png_has_transparency(std::string_view file) {
  for (auto chunk = bytes_after(file, 8); chunk.size() >= 8;) {
    const std::string_view name = chunk.substr(4, 4);
    if (name == "tRNS" || name == "IDAT") return name == "tRNS";
    chunk = bytes_after(chunk, 12 + chunk_length(chunk, {0, 1, 2, 3}));
  }
  return false;
}

bool is_exact_png(std::string_view file, ReadMode mode) {
  constexpr std::size_t kBitDepth = 24;
  constexpr std::size_t kColorType = 25;
  if (!file.starts_with("\x89PNG") || file.size() <= kColorType) return false;
  const bool has_palette = (file[kColorType] & 1) != 0;
  const bool has_color = (file[kColorType] & 2) != 0;
  switch (mode) {
    case ReadMode::rgb: return true;
    // libpng mixes colours to gray through gamma tables, which it computes with `pow`.
    case ReadMode::gray:
    case ReadMode::gray_alpha: return !has_color;
    // In the other palette cases, torchvision leaves the end of each row unwritten.
    case ReadMode::unchanged: return !has_palette || file[kBitDepth] == 8;
    case ReadMode::rgb_alpha: return !has_palette || png_has_transparency(file);
  }
  return false;
}

// A chunk is its name, its length and its data, padded to an even length.
bool is_lossless_webp(std::string_view file) {
  if (!file.starts_with("RIFF") || !bytes_after(file, 8).starts_with("WEBP")) return false;
  for (auto chunk = bytes_after(file, 12); chunk.size() >= 8;) {
    if (chunk.starts_with("VP8L") || chunk.starts_with("VP8 ")) return chunk.starts_with("VP8L");
    const std::size_t length = chunk_length(chunk, {7, 6, 5, 4});
    chunk = bytes_after(chunk, 8 + length + length % 2);
  }
  return false;
}

bool decodes_exactly(const Tensor& data, int64_t mode) {
  const std::string_view file = encoded_bytes(data);
  return file.starts_with("GIF8") || is_lossless_webp(file) ||
         is_exact_png(file, static_cast<ReadMode>(mode));
}

const OpModule kCodecOps([](OpRegistry& registry) {
  registry.allow("image::read_file image::write_file image::decode_gif image::encode_png",
                 Exact::always);
  // Older versions of torchvision leave these arguments unnamed.
  registry.define(
      "image::decode_image image::decode_png image::decode_webp(data|encoded_data|_0, mode|_1; "
      "...)",
      {.is_exact = decodes_exactly});
});

}  // namespace
}  // namespace samebits::bridge

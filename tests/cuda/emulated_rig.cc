// Plain heap memory, so that AddressSanitizer sees every stray access.
#include <cstring>

#include "emulator.h"
#include "rig.h"

namespace samebits::test {
namespace {

class EmulatedRig final : public Rig {
 public:
  int gpu_index() const override { return stream_.device; }
  void begin_case(uint64_t seed) override { emulation::shuffle_by(seed); }
  void end_case() override {}

  void* stream() const override { return &stream_; }
  void* allocate(std::size_t bytes) const override {
    return std::memset(::operator new(bytes), 0xff, bytes);
  }
  void release(void* memory) const override { ::operator delete(memory); }

 private:
  void* do_allocate(std::size_t bytes, std::size_t /*alignment*/) override {
    return allocate(bytes);
  }
  void do_deallocate(void* memory, std::size_t /*bytes*/, std::size_t /*alignment*/) override {
    release(memory);
  }

  mutable emulation::Stream stream_{1};
};

}  // namespace

Rig& rig() {
  static EmulatedRig instance;
  return instance;
}

}  // namespace samebits::test

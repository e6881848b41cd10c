// An executable or shared library in memory, and the slots of its global offset table (GOT): the
// addresses through which it calls the functions of other libraries.
#pragma once

#include <link.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace samebits::platform {

struct ImportSlot {
  std::string_view function;
  void** address;
  bool is_read_only;
  // An executable that is not position-independent lends its slot to each library that takes the
  // function's address.
  bool is_shared;

  // Returns false if the system refuses.
  bool write(void* target) const;
};

class LoadedObject {
 public:
  static std::optional<LoadedObject> containing(const void* address);

  bool contains(const void* address) const;
  std::vector<ImportSlot> import_slots() const;

 private:
  explicit LoadedObject(const dl_phdr_info& info)
      : base_(info.dlpi_addr), segments_(info.dlpi_phdr, info.dlpi_phnum) {}

  std::uintptr_t dynamic_value(Elf64_Sxword tag) const;  // 0 if absent
  template <class T>
  const T* dynamic_table(Elf64_Sxword tag) const;
  bool is_read_only(std::uintptr_t address) const;

  std::uintptr_t base_;
  std::span<const Elf64_Phdr> segments_;
};

// The C library's own. `&::cos` could lead back to a slot that has been written.
void* math_function(const char* name);

}  // namespace samebits::platform

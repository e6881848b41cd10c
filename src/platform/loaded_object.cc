#include "platform/loaded_object.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <utility>

namespace samebits::platform {
namespace {

bool fills_import_slot(const Elf64_Rela& relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
#ifdef __x86_64__
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
#else
  return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT;
#endif
}

template <class T>
T* at_address(std::uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): ELF holds integers
}

std::uintptr_t page_of(std::uintptr_t address) { return address - address % getpagesize(); }

}  // namespace

bool ImportSlot::write(void* target) const {
  void* page = at_address<void>(page_of(reinterpret_cast<std::uintptr_t>(address)));
  if (is_read_only && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) return false;
  std::atomic_ref(*address).store(target);
  if (is_read_only) mprotect(page, 1, PROT_READ);
  return true;
}

std::optional<LoadedObject> LoadedObject::containing(const void* address) {
  struct Search {
    const void* address;
    std::optional<LoadedObject> found;
  } search{address};
  const auto visit = [](dl_phdr_info* info, std::size_t /*size*/, void* data) {
    auto& [wanted, found] = *static_cast<Search*>(data);
    if (const LoadedObject object(*info); object.contains(wanted)) found = object;
    return found.has_value() ? 1 : 0;
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

bool LoadedObject::contains(const void* address) const {
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(address) - base_;
  return std::any_of(segments_.begin(), segments_.end(), [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
  });
}

std::uintptr_t LoadedObject::dynamic_value(Elf64_Sxword tag) const {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_DYNAMIC) continue;
    const auto* entry = at_address<const Elf64_Dyn>(base_ + segment.p_vaddr);
    for (; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
  }
  return 0;
}

template <class T>
const T* LoadedObject::dynamic_table(Elf64_Sxword tag) const {
  // The loader has added the base already, unless the dynamic section is read-only.
  const std::uintptr_t value = dynamic_value(tag);
  return at_address<const T>(value < base_ ? base_ + value : value);
}

bool LoadedObject::is_read_only(std::uintptr_t address) const {
  return std::any_of(segments_.begin(), segments_.end(), [&](const Elf64_Phdr& segment) {
    // The loader leaves a last, partial page writable.
    const std::uintptr_t start = base_ + segment.p_vaddr;
    return segment.p_type == PT_GNU_RELRO && address >= page_of(start) &&
           address < page_of(start + segment.p_memsz);
  });
}

std::vector<ImportSlot> LoadedObject::import_slots() const {
  const auto* symbols = dynamic_table<Elf64_Sym>(DT_SYMTAB);
  const auto* names = dynamic_table<char>(DT_STRTAB);
  std::vector<ImportSlot> slots;
  for (const auto& [table, bytes] : {std::pair{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}}) {
    const std::size_t count = dynamic_value(bytes) / sizeof(Elf64_Rela);
    for (const Elf64_Rela& relocation : std::span(dynamic_table<Elf64_Rela>(table), count)) {
      if (!fills_import_slot(relocation)) continue;
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if (symbol.st_shndx != SHN_UNDEF) continue;
      const std::uintptr_t address = base_ + relocation.r_offset;
      slots.push_back({.function = names + symbol.st_name,
                       .address = at_address<void*>(address),
                       .is_read_only = is_read_only(address),
                       .is_shared = symbol.st_value != 0});
    }
  }
  return slots;
}

void* math_function(const char* name) {
  static void* const library = dlopen(LIBM_SO, RTLD_LAZY);
  return dlsym(library, name);
}

}  // namespace samebits::platform

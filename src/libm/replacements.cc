#include "libm/replacements.h"

#include <cerrno>

#include "libm/correctly_rounded.h"
#include "platform/loaded_object.h"

namespace samebits::libm {
namespace {

using platform::ImportSlot;
using platform::LoadedObject;
using platform::math_function;

// The owner of the shared slots. It is set once, before any of them is redirected.
std::optional<LoadedObject> executable;

template <auto kRounded, class = decltype(kRounded)>
struct Replacement;

template <auto kRounded, class... Doubles>
struct Replacement<kRounded, double (*)(Doubles...)> {
  static inline double (*platform)(Doubles...) = nullptr;

  static double call(Doubles... arguments) {
    const int earlier_error = errno;
    const double result = kRounded(arguments...);
    errno = earlier_error;
    if (std::isfinite(result) && result != 0) return result;
    // Python chooses its exceptions by `errno`, which the wider types would set differently.
    const double platforms = platform(arguments...);
    return std::isnan(result) ? platforms : result;
  }

  static double call_shared(Doubles... arguments) {
    const bool is_owner = executable && executable->contains(__builtin_return_address(0));
    return is_owner ? call(arguments...) : platform(arguments...);
  }

  static void* target(const char* name, bool is_shared) {
    if (platform == nullptr) {
      platform = reinterpret_cast<decltype(platform)>(math_function(name));
    }
    return reinterpret_cast<void*>(is_shared ? call_shared : call);
  }
};

// Compilers merge a sine and a cosine into this.
void sine_and_cosine(double x, double* sine, double* cosine) {
  *sine = Replacement<sin>::call(x);
  *cosine = Replacement<cos>::call(x);
}

void* target_for(const ImportSlot& slot) {
#define SAMEBITS_MATCH(name, arity) \
  if (slot.function == #name) return Replacement<name>::target(#name, slot.is_shared);
  SAMEBITS_LIBM_FUNCTIONS(SAMEBITS_MATCH)
  SAMEBITS_MATCH(pow, 2)
#undef SAMEBITS_MATCH
  if (slot.function != "sincos") return nullptr;
  Replacement<sin>::target("sin", false);
  Replacement<cos>::target("cos", false);
  return reinterpret_cast<void*>(sine_and_cosine);
}

struct Redirection {
  ImportSlot slot;
  void* original;
};

std::vector<Redirection> redirections;

}  // namespace

bool redirect_calls(const void* address) {
  const std::optional<LoadedObject> object = LoadedObject::containing(address);
  if (!object.has_value()) return false;
  bool has_calls = false;
  for (const ImportSlot& slot : object->import_slots()) {
    void* target = target_for(slot);
    if (target == nullptr) continue;
    has_calls = true;
    void* original = *slot.address;
    if (original == target) continue;  // one object can hold several of Python's modules
    if (slot.is_shared && !executable.has_value()) executable = object;
    if (!slot.write(target)) return false;
    redirections.push_back({slot, original});
  }
  return has_calls;
}

void restore_calls() {
  for (const auto& [slot, original] : redirections) slot.write(original);
  redirections.clear();
}

}  // namespace samebits::libm

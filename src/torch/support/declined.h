// How an op's kernel turns a call down.
//
// PyTorch's own kernel then gets the call. It either raises its usual error, or computes and lowers
// the verdict with the reason given here. So a kernel declines before it changes anything.
#pragma once

#include <c10/core/ScalarType.h>

#include <string>
#include <string_view>

namespace samebits::bridge {

struct Declined {
  std::string reason;  // follows "OP has no samebits kernel for "
};

// The requirement follows "it needs ", as in "a square matrix".
[[noreturn]] void decline(std::string_view requirement);
[[noreturn]] void decline_type(at::ScalarType type);

inline void decline_unless(bool condition, const char* requirement) {
  if (!condition) decline(requirement);
}

// For a condition on the type, which the reason then names.
inline void decline_type_unless(bool condition, at::ScalarType type) {
  if (!condition) decline_type(type);
}

std::string type_name(at::ScalarType type);

}  // namespace samebits::bridge

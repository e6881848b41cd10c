// The kernel for everything simple: "for each output, call the spec function", on any device.
#pragma once

#include <typeindex>

#include "spec/device.h"

namespace samebits {

struct ForEachArgs {
  std::type_index type;  // of the body, which has a row in for_each_table.h
  const void* body;
  int64_t count;
  int64_t work_each;  // roughly how many operations one call takes
};

// Calls body(0) to body(count - 1) in parallel and in any order. A body is a trivially copyable
// struct under 4 KB that compiles for host and device, and whose calls write distinct elements.
template <class Body>
void for_each(const Device& device, int64_t count, int64_t work_each, const Body& body) {
  static_assert(std::is_trivially_copyable_v<Body> && sizeof(Body) < 4000);
  if (count > 0) device.run(ForEachArgs{typeid(Body), &body, count, work_each});
}

}  // namespace samebits

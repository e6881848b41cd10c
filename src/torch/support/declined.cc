#include "torch/support/declined.h"

namespace samebits::bridge {

void decline(std::string_view requirement) {
  throw Declined{"this call: it needs " + std::string(requirement)};
}

void decline_type(at::ScalarType type) { throw Declined{type_name(type)}; }

std::string type_name(at::ScalarType type) { return std::string(c10::getDtypeNames(type).first); }

}  // namespace samebits::bridge

// What the table says about ops that need care only on a GPU.
#include "torch/table.h"

namespace samebits::bridge {

void add_accelerator(Table& /*table*/) {}

}  // namespace samebits::bridge

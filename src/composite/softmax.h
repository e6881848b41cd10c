// Softmax and its gradient along the middle dimension of [rows, length, columns], in any type.
#pragma once

#include "spec/device.h"
#include "spec/softmax.h"

namespace samebits::composite {

template <class S>
void softmax(const Device& device, const SoftmaxArgs<S>& args, int64_t columns);

}  // namespace samebits::composite

// PyTorch's own threads, as the pool that the CPU kernels share their work over.
#pragma once

#include "cpu/threads.h"

namespace samebits::bridge {

const cpu::ThreadPool& torch_threads();

// From now on, ops that the calling thread issues use no other thread.
void keep_ops_on_this_thread();

}  // namespace samebits::bridge

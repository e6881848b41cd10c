// One set of autocast rules for the CPU and the GPU, whose own rules cast different ops.
#pragma once

namespace samebits::bridge {

// The registry's lock covers these.
void install_autocast_rules();
void remove_autocast_rules();

}  // namespace samebits::bridge

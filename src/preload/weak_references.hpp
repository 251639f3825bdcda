#pragma once

#include <functional>

namespace gpurun::preload {

/// Programs such as mpi4py learn which calls their MPI has from weak references. Those that found one of gpurun's
/// stubs, for a call that `is_missing`, are made null again.
void clear_weak_references(const std::function<bool(const char* name)>& is_missing);

}  // namespace gpurun::preload

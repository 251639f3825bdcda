#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/// Where `dlsym(handle, name)` at `caller` would give the MPI's own function for a call that gpurun serves: gpurun's
/// export that leads to it. Otherwise null.
void* gpurun_export_in_place_of(void* handle, const char* name, const void* caller);
/// What to search in place of RTLD_DEFAULT. For a served call that the MPI lacks, that is the MPI alone.
void* gpurun_handle_for_default_lookup(const char* name);
/// What to give `caller` for one of the CUDA driver's functions.
void* gpurun_wrap_driver_function(const char* name, void* function, const void* caller);

#ifdef __cplusplus
}
#endif

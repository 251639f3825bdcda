subdir('cuda')

device_lib = static_library(
  'device',
  files('box_list.cpp', 'copy_list.cpp', 'device_pool.cpp', 'event.cpp', 'host_ranges.cpp', 'options.cpp'),
  cuda_sources,
  dependencies: [settings_dep, cuda_headers_dep, dl_dep],
  override_options: file_by_file,
  gnu_symbol_visibility: 'hidden',
)
# Its users cannot find CUDA's headers, unless they take the second.
device_dep = declare_dependency(link_with: device_lib, dependencies: [settings_dep, dl_dep, threads_dep])
cuda_driver_dep = declare_dependency(dependencies: [device_dep, cuda_headers_dep])

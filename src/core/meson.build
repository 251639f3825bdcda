# The doctor prints its table, so it stands alone.
select_dep = declare_dependency(
  link_with: static_library('select', 'select.cpp', dependencies: settings_dep, gnu_symbol_visibility: 'hidden'),
  dependencies: settings_dep,
)

core_lib = static_library(
  'core',
  files('copies.cpp', 'fetch.cpp', 'gpu_use.cpp', 'layout.cpp', 'progress.cpp', 'region.cpp', 'slow_paths.cpp', 'traffic.cpp'),
  dependencies: [shm_dep, select_dep],
  gnu_symbol_visibility: 'hidden',
)
core_dep = declare_dependency(link_with: core_lib, dependencies: [shm_dep, select_dep])

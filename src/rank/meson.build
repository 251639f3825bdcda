rank_lib = static_library(
  'rank',
  files('binding.cpp', 'launcher_binding.cpp', 'lease.cpp', 'node.cpp'),
  dependencies: [hardware_dep, job_dep],
  override_options: lightly_optimized,
  gnu_symbol_visibility: 'hidden',
)
rank_dep = declare_dependency(link_with: rank_lib, dependencies: [hardware_dep, job_dep])

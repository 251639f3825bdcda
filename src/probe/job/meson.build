job_lib = static_library(
  'job',
  files('allocation.cpp', 'elf.cpp', 'processes.cpp', 'program.cpp', 'python.cpp', 'rank_context.cpp'),
  dependencies: base_dep,
  override_options: lightly_optimized,
  gnu_symbol_visibility: 'hidden',
)
job_dep = declare_dependency(link_with: job_lib, dependencies: base_dep)

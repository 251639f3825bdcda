hardware_lib = static_library(
  'hardware',
  files(
    'gpu_list.cpp',
    'gpus.cpp',
    'kernel_gpus.cpp',
    'nics.cpp',
    'nvml.cpp',
    'slurm_gpus.cpp',
    'survey.cpp',
    'topology.cpp',
    'topology_text.cpp',
  ),
  dependencies: [plan_dep, hwloc_dep, dl_dep],
  override_options: lightly_optimized,
  gnu_symbol_visibility: 'hidden',
)
hardware_dep = declare_dependency(link_with: hardware_lib, dependencies: [plan_dep, hwloc_dep, dl_dep])

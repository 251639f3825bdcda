coll_lib = static_library(
  'coll',
  files(
    'fused.cpp',
    'fused_buffers.cpp',
    'fused_kernel.cpp',
    'hierarchical.cpp',
    'hierarchical_plan.cpp',
    'movements.cpp',
    'nccl.cpp',
    'reductions.cpp',
    'team.cpp',
  ),
  dependencies: pipeline_dep,
  gnu_symbol_visibility: 'hidden',
)
coll_dep = declare_dependency(link_with: coll_lib, dependencies: pipeline_dep)

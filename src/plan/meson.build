plan_lib = static_library(
  'plan',
  files(
    'cores.cpp',
    'id_list.cpp',
    'localities.cpp',
    'machine.cpp',
    'nics.cpp',
    'plan.cpp',
    'request.cpp',
    'seating.cpp',
    'seats.cpp',
    'variables.cpp',
  ),
  dependencies: settings_dep,
  override_options: lightly_optimized,
  gnu_symbol_visibility: 'hidden',
)
plan_dep = declare_dependency(link_with: plan_lib, dependencies: settings_dep)

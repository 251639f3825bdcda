# The table alone, which is all that the preloaded library may link.
settings_lib = static_library(
  'settings',
  files('spelling.cpp', 'table.cpp', 'value.cpp'),
  dependencies: base_dep,
  gnu_symbol_visibility: 'hidden',
)
settings_dep = declare_dependency(link_with: settings_lib, dependencies: base_dep)

config_lib = static_library(
  'config',
  files('resolve.cpp'),
  dependencies: settings_dep,
  gnu_symbol_visibility: 'hidden',
)
config_dep = declare_dependency(link_with: config_lib, dependencies: settings_dep)

base_lib = static_library(
  'base',
  files('environment.cpp', 'log.cpp', 'report.cpp'),
  include_directories: src_include,
  dependencies: fmt_dep,
  gnu_symbol_visibility: 'hidden',
)
base_dep = declare_dependency(link_with: base_lib, include_directories: src_include, dependencies: fmt_dep)

stubs = custom_target(
  input: 'stubs.py',
  output: 'stubs.c',
  depend_files: ['../pmpi/calls.py', '../pmpi/words.py'],
  command: [python, '-B', '@INPUT@', '@OUTPUT@'],
)

intercept_lib = shared_library(
  'gpurun-intercept',
  files('dispatch.cpp', 'loaded_mpi.cpp', 'weak_references.cpp'),
  stubs,
  link_whole: transport_lib,
  dependencies: [base_dep, retry_dep, dl_dep],
  gnu_symbol_visibility: 'hidden',
  link_args: [guest_link_args, '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: ['exports.map', backends],
  install: true,
)

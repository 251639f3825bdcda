# The transports are found in the running process, so headers are all that is used.
ucx_dep = dependency('ucx', version: '>=1.13', include_type: 'system')
libfabric_dep = dependency('libfabric', version: '>=1.16', include_type: 'system')
transport_headers_dep = [
  ucx_dep.partial_dependency(compile_args: true, includes: true),
  libfabric_dep.partial_dependency(compile_args: true, includes: true),
]

retry_lib = static_library(
  'retry',
  files(
    'failures.cpp', 'messages.cpp', 'options.cpp', 'pinning.cpp', 'real_symbol.cpp', 'retrier.cpp', 'timer_shield.cpp',
  ),
  dependencies: [settings_dep, dl_dep, threads_dep, transport_headers_dep],
  gnu_symbol_visibility: 'hidden',
)
retry_dep = declare_dependency(link_with: retry_lib, dependencies: [settings_dep, dl_dep, threads_dep])

# The interceptors stand apart, so that only the preloaded library defines the transports' symbols.
transport_lib = static_library(
  'transport',
  files('libfabric.cpp', 'psm.cpp', 'ucx.cpp'),
  dependencies: [retry_dep, transport_headers_dep],
  gnu_symbol_visibility: 'hidden',
)

fake_cuda = shared_library(
  'cuda',
  files('capture.cpp', 'devices.cpp', 'graphs.cpp', 'memory.cpp', 'streams.cpp', 'work.cpp'),
  soversion: 1,
  include_directories: [tests_include, src_include],
  dependencies: [cuda_headers_dep, threads_dep],
  override_options: ['optimization=2'],
)

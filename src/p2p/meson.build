p2p_lib = static_library(
  'p2p',
  files('bounce.cpp', 'delivery.cpp', 'eager.cpp', 'held_copies.cpp', 'inbox.cpp', 'outbox.cpp', 'pipelined.cpp', 'progress_thread.cpp', 'zero_copy.cpp'),
  dependencies: pipeline_dep,
  gnu_symbol_visibility: 'hidden',
)
p2p_dep = declare_dependency(link_with: p2p_lib, dependencies: pipeline_dep)

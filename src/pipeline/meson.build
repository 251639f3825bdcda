pipeline_lib = static_library(
  'pipeline',
  files('engine.cpp', 'participant.cpp', 'push.cpp', 'reader.cpp', 'reducer.cpp', 'schedule.cpp', 'writer.cpp'),
  dependencies: core_dep,
  gnu_symbol_visibility: 'hidden',
)
pipeline_dep = declare_dependency(link_with: pipeline_lib, dependencies: core_dep)

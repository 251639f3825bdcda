fortran_memory = shared_library(
  'fortran-memory',
  'fortran_memory.cpp',
  include_directories: tests_include,
  dependencies: [cuda_headers_dep, dl_dep],
)
shared_module('claims-cuda', 'claims_cuda.c')
shared_module('renamed-mpi', 'renamed_mpi.c')

foreach abi, mpi_dep : abi_deps
  common = {
    'include_directories': tests_include,
    'dependencies': [mpi_dep, cuda_headers_dep, dl_dep, threads_dep],
    'export_dynamic': true,
    'override_options': ['optimization=1'],
  }
  yielding = abi == 'openmpi' ? [] : files('yield.c')
  differential = executable(
    'differential-' + abi,
    files(
      'differential/collectives.cpp',
      'differential/datatypes.cpp',
      'differential/main.cpp',
      'differential/messages.cpp',
      'differential/partitions.cpp',
      'differential/pass.cpp',
      'differential/storage.cpp',
      'differential/windows.cpp',
    ),
    yielding,
    kwargs: common,
  )
  scenarios = executable(
    'scenarios-' + abi,
    files(
      'scenarios/collectives.cpp',
      'scenarios/default_stream.cpp',
      'scenarios/deferred.cpp',
      'scenarios/every_collective.cpp',
      'scenarios/failures.cpp',
      'scenarios/far_collectives.cpp',
      'scenarios/far_messages.cpp',
      'scenarios/files.cpp',
      'scenarios/main.cpp',
      'scenarios/memory.cpp',
      'scenarios/messages.cpp',
      'scenarios/operations.cpp',
      'scenarios/overlap.cpp',
      'scenarios/partitions.cpp',
      'scenarios/pieces.cpp',
      'scenarios/progress.cpp',
      'scenarios/requests.cpp',
      'scenarios/rooted.cpp',
      'scenarios/small_collectives.cpp',
      'scenarios/windows.cpp',
      'scenarios/zero_copy.cpp',
    ),
    yielding,
    kwargs: common,
  )
  foreach name, other_mpi : other_mpis[abi]
    foreach stem, program : {'differential-': differential, 'scenarios-': scenarios}
      objects = program.extract_all_objects(recursive: false)
      executable(stem + name, objects: objects, dependencies: other_mpi, link_language: 'cpp', export_dynamic: true)
    endforeach
  endforeach
  scenario_objects = scenarios.extract_all_objects(recursive: false)
  profiler = shared_library('profiler-' + abi, 'profiler.c', dependencies: mpi_dep)
  executable('profiled-static-' + abi, 'profiler.c', objects: scenario_objects, link_language: 'cpp', kwargs: common)
  executable('profiled-shared-' + abi, link_with: profiler, objects: scenario_objects, link_language: 'cpp', kwargs: common)
  executable('sessions-' + abi, 'sessions.cpp', yielding, kwargs: common)
  executable('weak-calls-' + abi, 'weak_calls.c', dependencies: [mpi_dep, dl_dep], pie: true)
endforeach

foreach abi, mpi_dep : mpi_deps
  common = {
    'include_directories': tests_include,
    'dependencies': [mpi_dep, cuda_headers_dep, dl_dep, threads_dep],
    'export_dynamic': true,
    'override_options': ['optimization=1'],
  }
  yielding = abi == 'mpich' ? files('yield.c') : []
  executable(
    'differential-' + abi,
    files(
      'differential/collectives.cpp',
      'differential/datatypes.cpp',
      'differential/main.cpp',
      'differential/messages.cpp',
      'differential/pass.cpp',
      'differential/storage.cpp',
    ),
    yielding,
    kwargs: common,
  )
endforeach

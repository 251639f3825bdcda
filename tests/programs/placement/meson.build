executable('where', 'where.cpp', dependencies: dl_dep)

foreach abi, mpi_dep : mpi_deps
  executable(
    'sum-on-gpu-' + abi,
    'sum_on_gpu.cpp',
    include_directories: tests_include,
    dependencies: [mpi_dep, cuda_headers_dep, dl_dep],
  )
endforeach

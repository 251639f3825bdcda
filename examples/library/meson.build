foreach abi, mpi_dep : mpi_deps
  executable('bind-' + abi, 'bind.c', dependencies: [mpi_dep, gpurun_dep])
  executable('guarded-sum-' + abi, 'guarded_sum.cpp', dependencies: [mpi_dep, gpurun_dep])
endforeach
executable('late-listener', 'late_listener.c', dependencies: [gpurun_dep, ucx_dep, threads_dep])
executable(
  'guarded-sum-cuda',
  'guarded_sum.cpp',
  cpp_args: '-DWITH_CUDA',
  dependencies: [mpi_deps[example_abi], gpurun_dep, cudart_dep],
)

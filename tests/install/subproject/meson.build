# The test adds the examples and subprojects/gpurun.wrap.
project('uses-gpurun', ['c', 'cpp', 'fortran'], default_options: ['cpp_std=c++20'])

gpurun = dependency('gpurun', fallback: 'gpurun')
executable('bind', 'bind.c', dependencies: [dependency('mpi', language: 'c'), gpurun])
executable('guarded-sum', 'guarded_sum.cpp', dependencies: [dependency('mpi', language: 'cpp'), gpurun])
executable(
  'linked',
  'linked.f90',
  dependencies: [dependency('mpi', language: 'fortran'), dependency('gpurun-fortran'), dependency('gpurun-intercept')],
)

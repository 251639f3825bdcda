# The test adds the examples and subprojects/gpurun.wrap.
project('uses-gpurun', ['c', 'cpp', 'fortran'], default_options: ['cpp_std=c++20'])

gpurun = dependency('gpurun', fallback: 'gpurun')
# Debian's pkg-config file does not name the folder of Open MPI's modules.
mpi_fortran = declare_dependency(
  compile_args: run_command('mpifort.openmpi', '--showme:compile', check: true).stdout().split(),
  dependencies: dependency('mpi', language: 'fortran'),
)

executable('bind', 'bind.c', dependencies: [dependency('mpi', language: 'c'), gpurun])
executable('guarded-sum', 'guarded_sum.cpp', dependencies: [dependency('mpi', language: 'cpp'), gpurun])
executable(
  'linked',
  'linked.f90',
  dependencies: [mpi_fortran, dependency('gpurun-fortran'), dependency('gpurun-intercept')],
)

transport_component = shared_library(
  'transport-component',
  'transport_component.c',
  dependencies: transport_headers_dep,
  link_with: [fake_psm_lib, fake_psm2_lib, fake_ucx_lib, fake_libfabric_lib],
)
executable(
  'open-transport',
  'open_transport.cpp',
  cpp_args: '-DCOMPONENT="$ORIGIN/@0@"'.format(fs.name(transport_component.full_path())),
  dependencies: [dl_dep, threads_dep],
)

foreach abi, mpi_dep : mpi_deps
  executable('rank-sum-' + abi, 'rank_sum.c', dependencies: mpi_dep)
endforeach

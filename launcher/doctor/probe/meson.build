probe_support_dep = declare_dependency(
  link_with: static_library(
    'support',
    'support.cpp',
    include_directories: launcher_include,
    dependencies: cuda_driver_dep,
    override_options: lightly_optimized,
  ),
  include_directories: launcher_include,
  dependencies: cuda_driver_dep,
  # The MPI under test may bring a newer C++ runtime than the system's, which must not be loaded already.
  link_args: ['-static-libstdc++', '-static-libgcc', '-Wl,--exclude-libs,ALL'],
)

doctor_helpers = [
  executable(
    'gpurun-probe',
    files('gds.cpp', 'main.cpp', 'peers.cpp', 'ucx.cpp'),
    dependencies: [probe_support_dep, transport_headers_dep],
    override_options: lightly_optimized,
    install: true,
    install_dir: private_libdir,
  ),
]
foreach abi, mpi_dep : abi_deps
  doctor_helpers += shared_module(
    'probe-' + abi,
    'mpi.cpp',
    name_prefix: '',
    dependencies: [probe_support_dep, awareness_dep, job_dep, mpi_dep.partial_dependency(compile_args: true, includes: true)],
    override_options: lightly_optimized,
    gnu_symbol_visibility: 'hidden',
    install: true,
    install_dir: private_libdir,
  )
endforeach

unit_suites += {
  'transport': {
    'sources': files('backoff_test.cpp', 'retrier_test.cpp', 'ucx_memory_test.cpp'),
    'dependencies': declare_dependency(
      compile_args: '-DFAKE_UCX="@0@"'.format(fake_ucx_lib.full_path()),
      link_with: transport_lib,
      dependencies: [retry_dep, dl_dep, transport_headers_dep],
    ),
    'depends': fake_ucx_lib,
  },
}

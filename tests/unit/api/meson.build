unit_suites += {
  'api': {
    'sources': files('api_test.cpp'),
    'dependencies': [gpurun_dep, threads_dep],
    'env': {'GPURUN_SITE_DIR': '/nonexistent', 'XDG_CONFIG_HOME': '/nonexistent', 'GPURUN_RETRY_DELAY': '2ms'},
  },
}

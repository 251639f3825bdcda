unit_suites += {
  'staging': {
    'sources': files('copies_test.cpp', 'free_list_test.cpp', 'layout_test.cpp'),
    'dependencies': staging_dep,
    'env': {'LD_LIBRARY_PATH': fs.parent(fake_cuda.full_path())},
    'depends': fake_cuda,
  },
}

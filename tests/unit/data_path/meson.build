unit_suites += {
  'data-path': {
    'sources': files(
      'copies_test.cpp',
      'free_list_test.cpp',
      'layout_test.cpp',
      'pause_test.cpp',
      'protocols_test.cpp',
      'select_test.cpp',
    ),
    'dependencies': [p2p_dep, cuda_driver_dep],
    'env': {'LD_LIBRARY_PATH': fs.parent(fake_cuda.full_path()), 'FAKE_CUDA_OWN_IPC': '1', 'FAKE_CUDA_LATE': '1'},
    'depends': fake_cuda,
  },
}

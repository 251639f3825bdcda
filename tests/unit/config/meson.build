unit_suites += {
  'config': {
    'sources': files('document_test.cpp', 'resolve_test.cpp', 'value_test.cpp'),
    'dependencies': config_dep,
  },
}

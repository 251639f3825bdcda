unit_suites += {'base': {'sources': files('environment_test.cpp', 'wrap_test.cpp'), 'dependencies': base_dep}}

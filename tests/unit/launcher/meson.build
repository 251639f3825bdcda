unit_suites += {'launcher': {'sources': files('launcher_test.cpp'), 'dependencies': launcher_dep}}

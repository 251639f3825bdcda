unit_suites += {
  'plan': {'sources': files('id_list_test.cpp', 'optimal_test.cpp', 'plan_test.cpp'), 'dependencies': plan_dep},
}

unit_suites += {'hardware': {'sources': files('gpu_list_test.cpp', 'gpus_test.cpp'), 'dependencies': hardware_dep}}

unit_suites += {'job': {'sources': files('job_test.cpp'), 'dependencies': job_dep}}

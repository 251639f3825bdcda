tests_include = include_directories('.')

subdir('fakes')
subdir('programs')
subdir('unit')

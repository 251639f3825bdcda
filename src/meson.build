# Each layer may use only those above it in this list.
src_include = include_directories('.')

subdir('base')
subdir('config')
subdir('plan')
subdir('probe')
subdir('rank')
subdir('device')
subdir('staging')
subdir('transport')
subdir('pmpi')
subdir('preload')
subdir('api')

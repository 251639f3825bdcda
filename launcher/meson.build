launcher_include = include_directories('.')

# Each subcommand's folder adds to these.
launcher_sources = []
launcher_deps = [base_dep, json_dep]
subdir('config')
subdir('doctor')
subdir('plan')

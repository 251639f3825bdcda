launcher_sources += files('command.cpp', 'drawing.cpp', 'json.cpp', 'labels.cpp', 'svg.cpp', 'table.cpp')
launcher_deps += [rank_dep]

launcher_sources += files('command.cpp')

executable('where', 'where.cpp', dependencies: dl_dep)

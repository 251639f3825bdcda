cma_lib = static_library('cma', files('cma.cpp'), dependencies: base_dep, gnu_symbol_visibility: 'hidden')
cma_dep = declare_dependency(link_with: cma_lib, dependencies: base_dep)

foreach abi, mpi_dep : mpi_deps
  executable('hello-' + abi, 'hello.c', dependencies: mpi_dep)
endforeach

foreach abi, mpi_dep : mpi_deps
  executable('job-' + abi, 'job.c', dependencies: mpi_dep)
endforeach

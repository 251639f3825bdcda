! Links gpurun-intercept, so that MPI calls take device pointers and opens are retried under any launcher.
!
!   mpifort linked.f90 $(pkg-config --cflags --libs gpurun-fortran gpurun-intercept) -o linked
program linked
  use gpurun
  use mpi_f08
  implicit none
  type(gpurun_placement) :: place
  type(gpurun_mpi_info) :: info
  integer :: total

  call check(gpurun_bind(place))
  call MPI_Init()
  call check(gpurun_get_mpi_info(info))
  if (.not. info%intercepted) error stop 'gpurun-intercept is not active'

  call MPI_Allreduce(place%rank + 1, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  print '(a, i0, 3a, i0)', 'rank ', place%rank, ': CPUs ', place%cpus, ', intercepted, sum ', total
  call MPI_Finalize()

contains

  subroutine check(status)
    integer, intent(in) :: status
    if (status /= GPURUN_OK) error stop gpurun_last_error()
  end subroutine

end program

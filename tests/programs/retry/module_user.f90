! Uses the parts of the Fortran module that need no MPI, and prints what it got.
module flaky
  use gpurun
  implicit none
  integer :: tries = 0
contains
  integer function third_time_lucky()
    tries = tries + 1
    third_time_lucky = merge(GPURUN_DONE, GPURUN_TRY_AGAIN, tries == 3)
  end function
end module

program module_user
  use, intrinsic :: iso_c_binding
  use flaky
  implicit none
  character(*), parameter :: line = '(*(g0, :, 1x))'
  type(gpurun_placement) :: place
  type(gpurun_mpi_info) :: info
  type(gpurun_retry_policy) :: policy
  type(gpurun_guard) :: guard
  real(c_double), target :: field(3, 2) = 1
  real(c_double), pointer :: for_mpi(:, :)
  integer :: status

  print line, 'version', gpurun_version()
  status = gpurun_get_mpi_info(info)
  print line, 'early', status, index(gpurun_last_error(), 'MPI_Init') > 0

  status = gpurun_bind()
  status = status + gpurun_get_placement(place)
  print line, 'placement', status, place%rank, place%local_size, place%device, place%gpu

  status = gpurun_guard_open(c_loc(field), c_sizeof(field), GPURUN_READ_WRITE, guard)
  call c_f_pointer(guard%pointer, for_mpi, shape(field))
  for_mpi = 2
  status = status + gpurun_guard_close(guard)
  call gpurun_guard_discard(guard)
  print line, 'guard', status, nint(sum(field))

  status = gpurun_retry(third_time_lucky)
  print line, 'retry', status, tries
  status = gpurun_get_retry_policy(policy)
  print line, 'policy', status, policy%count, nint(policy%max_delay), nint(policy%factor)
  policy%count = 1
  status = gpurun_retry(third_time_lucky, policy)
  print line, 'limit', status, tries
end program

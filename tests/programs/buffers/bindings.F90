! Device buffers through one of the three Fortran bindings, on two ranks.
program bindings
  use, intrinsic :: iso_c_binding
#if defined(BINDING_f08)
  use mpi_f08
#elif defined(BINDING_module)
  use mpi
#endif
  implicit none
#if defined(BINDING_header)
  include 'mpif.h'
#endif
  interface
    type(c_ptr) function new_ints(count, first) bind(c)
      import
      integer(c_int), value :: count, first
    end function
    integer(c_int) function ints_count_from(address, count, first) bind(c)
      import
      type(c_ptr), value :: address
      integer(c_int), value :: count, first
    end function
  end interface
#if defined(BINDING_f08)
  type(MPI_Request) :: requests(2)
#else
  integer :: requests(2)
#endif
  integer, parameter :: counts(3) = [25, 5000, 600000]
  integer(c_int), pointer, contiguous :: sent(:), received(:)
  type(c_ptr) :: address
  integer :: rank, error, round, n

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  do round = 1, size(counts)
    n = counts(round)
    call c_f_pointer(new_ints(n, rank), sent, [n])
    address = new_ints(n, -1)
    call c_f_pointer(address, received, [n])
    call MPI_Irecv(received, n, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(1), error)
    call MPI_Isend(sent, n, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    if (ints_count_from(address, n, 1 - rank) == 0) error stop 'wrong message'
    call MPI_Allreduce(MPI_IN_PLACE, received, n, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, error)
    if (ints_count_from(address, n, 1) == 0) error stop 'wrong reduction'
  end do
  if (rank == 0) print '(a)', 'fortran passed'
  call MPI_Finalize(error)
end program

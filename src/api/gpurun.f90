! libgpurun for Fortran. The functions are those of gpurun.h, and return GPURUN_OK or an error.
module gpurun
  use, intrinsic :: iso_c_binding
  implicit none
  private

  integer(c_int), parameter, public :: GPURUN_OK = 0, GPURUN_ERROR_ARGUMENT = 1, GPURUN_ERROR_STATE = 2, &
    GPURUN_ERROR_SETUP = 3, GPURUN_ERROR_SYSTEM = 4, GPURUN_ERROR_FAILED = 5, GPURUN_ERROR_GAVE_UP = 6, &
    GPURUN_ERROR_STOPPED = 7
  integer(c_int), parameter, public :: GPURUN_BUFFERS_STAGED = 1, GPURUN_BUFFERS_DIRECT = 2
  integer(c_int), parameter, public :: GPURUN_READ = 1, GPURUN_OVERWRITE = 2, GPURUN_READ_WRITE = 3
  integer(c_int), parameter, public :: GPURUN_DONE = 0, GPURUN_TRY_AGAIN = 1, GPURUN_FAIL = 2

  public :: gpurun_last_error, gpurun_version, gpurun_bind, gpurun_get_placement, gpurun_get_mpi_info, &
    gpurun_guard_open, gpurun_guard_close, gpurun_guard_discard, gpurun_get_retry_policy, gpurun_retry

  type, public :: gpurun_placement
    integer :: rank = 0, local_rank = 0, local_size = 1, device = -1, cores = 0
    character(:), allocatable :: cpus, numa, gpu, nic
  end type

  type, public :: gpurun_mpi_info
    logical :: cuda_built = .false., cuda_aware = .false., intercepted = .false.
    integer :: buffer_mode = 0
  end type

  type, public :: gpurun_guard
    ! For c_f_pointer, which makes of it the array to give to MPI.
    type(c_ptr) :: pointer = c_null_ptr
    type(c_ptr), private :: handle = c_null_ptr
  end type

  type, public, bind(c) :: gpurun_retry_policy
    integer(c_int) :: count
    real(c_double) :: delay, max_delay, factor, jitter
  end type

  type, bind(c) :: c_placement
    integer(c_int) :: rank, local_rank, local_size, device, cores
    type(c_ptr) :: cpus, numa, gpu, nic
  end type

  type, bind(c) :: c_mpi_info
    integer(c_int) :: cuda_built, cuda_aware, intercepted, buffer_mode
  end type

  abstract interface
    integer function operation_interface()
    end function
  end interface

  type :: operation_holder
    procedure(operation_interface), pointer, nopass :: operation
  end type

  interface
    integer(c_int) function gpurun_get_retry_policy(policy) bind(c)
      import
      type(gpurun_retry_policy), intent(out) :: policy
    end function

    type(c_ptr) function c_last_error() bind(c, name='gpurun_last_error')
      import
    end function

    type(c_ptr) function c_version() bind(c, name='gpurun_version')
      import
    end function

    integer(c_int) function c_bind(placement) bind(c, name='gpurun_bind')
      import
      type(c_ptr), intent(out) :: placement
    end function

    integer(c_int) function c_get_placement(placement) bind(c, name='gpurun_get_placement')
      import
      type(c_ptr), intent(out) :: placement
    end function

    integer(c_int) function c_get_mpi_info(info) bind(c, name='gpurun_get_mpi_info')
      import
      type(c_ptr), intent(out) :: info
    end function

    integer(c_int) function c_guard_open(buffer, bytes, access, guard, pointer) bind(c, name='gpurun_guard_open')
      import
      type(c_ptr), value :: buffer
      integer(c_size_t), value :: bytes
      integer(c_int), value :: access
      type(c_ptr), intent(out) :: guard, pointer
    end function

    integer(c_int) function c_guard_close(guard) bind(c, name='gpurun_guard_close')
      import
      type(c_ptr), value :: guard
    end function

    subroutine c_guard_discard(guard) bind(c, name='gpurun_guard_discard')
      import
      type(c_ptr), value :: guard
    end subroutine

    integer(c_int) function c_retry(policy, operation, data) bind(c, name='gpurun_retry')
      import
      type(c_ptr), value :: policy, data
      type(c_funptr), value :: operation
    end function

    pure integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  function gpurun_last_error() result(text)
    character(:), allocatable :: text
    call copy_text(c_last_error(), text)
  end function

  function gpurun_version() result(text)
    character(:), allocatable :: text
    call copy_text(c_version(), text)
  end function

  integer function gpurun_bind(placement) result(status)
    type(gpurun_placement), intent(out), optional :: placement
    type(c_ptr) :: address
    status = c_bind(address)
    if (status == GPURUN_OK .and. present(placement)) status = gpurun_get_placement(placement)
  end function

  integer function gpurun_get_placement(placement) result(status)
    type(gpurun_placement), intent(out) :: placement
    type(c_ptr) :: address
    type(c_placement), pointer :: found
    status = c_get_placement(address)
    if (status /= GPURUN_OK) return
    call c_f_pointer(address, found)
    placement%rank = found%rank
    placement%local_rank = found%local_rank
    placement%local_size = found%local_size
    placement%device = found%device
    placement%cores = found%cores
    call copy_text(found%cpus, placement%cpus)
    call copy_text(found%numa, placement%numa)
    call copy_text(found%gpu, placement%gpu)
    call copy_text(found%nic, placement%nic)
  end function

  integer function gpurun_get_mpi_info(info) result(status)
    type(gpurun_mpi_info), intent(out) :: info
    type(c_ptr) :: address
    type(c_mpi_info), pointer :: found
    status = c_get_mpi_info(address)
    if (status /= GPURUN_OK) return
    call c_f_pointer(address, found)
    info = gpurun_mpi_info(found%cuda_built /= 0, found%cuda_aware /= 0, found%intercepted /= 0, found%buffer_mode)
  end function

  integer function gpurun_guard_open(buffer, bytes, access, guard) result(status)
    type(c_ptr), intent(in) :: buffer
    integer(c_size_t), intent(in) :: bytes
    integer(c_int), intent(in) :: access
    type(gpurun_guard), intent(out) :: guard
    status = c_guard_open(buffer, bytes, access, guard%handle, guard%pointer)
  end function

  integer function gpurun_guard_close(guard) result(status)
    type(gpurun_guard), intent(inout) :: guard
    status = c_guard_close(guard%handle)
    guard = gpurun_guard()
  end function

  subroutine gpurun_guard_discard(guard)
    type(gpurun_guard), intent(inout) :: guard
    call c_guard_discard(guard%handle)
    guard = gpurun_guard()
  end subroutine

  recursive integer function gpurun_retry(operation, policy) result(status)
    procedure(operation_interface) :: operation
    type(gpurun_retry_policy), intent(in), optional, target :: policy
    type(operation_holder), target :: holder
    type(c_ptr) :: policy_address
    holder%operation => operation
    policy_address = c_null_ptr
    if (present(policy)) policy_address = c_loc(policy)
    status = c_retry(policy_address, c_funloc(call_operation), c_loc(holder))
  end function

  recursive integer(c_int) function call_operation(data) result(next) bind(c, name='gpurun_fortran_call_operation')
    type(c_ptr), value :: data
    type(operation_holder), pointer :: holder
    call c_f_pointer(data, holder)
    next = holder%operation()
  end function

  ! A subroutine, because gfortran keeps the length of a function's result in static memory, which threads would share.
  subroutine copy_text(address, text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable, intent(out) :: text
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(address, letters, [strlen(address)])
    allocate (character(size(letters)) :: text)
    if (size(letters) > 0) text = transfer(letters, text)
  end subroutine

end module

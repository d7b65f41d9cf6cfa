!> qoe: checkpoints, limits and progress for programs that run for days. docs/fortran.md shows its use.
!>
!> The procedures are those of qoe.h, which documents them. A failure is remembered, so a program need check
!> only qoe_resume and qoe_safepoint.
module qoe
    use, intrinsic :: iso_c_binding, only: c_associated, c_bool, c_char, c_f_pointer, c_funloc, c_funptr
    use, intrinsic :: iso_c_binding, only: c_int, c_int64_t, c_loc, c_null_char, c_null_ptr, c_ptr, c_size_t
    use, intrinsic :: iso_fortran_env, only: int8, int16, int32, int64, output_unit, real32, real64
    implicit none(type, external)
    private

    public :: qoe_parameter, qoe_input, qoe_ignore_file, qoe_ignore_flag, qoe_ignore_option
    public :: qoe_ignore_variable, qoe_ignore_arguments, qoe_leave_signal
    public :: qoe_start, qoe_lend_units, qoe_finish, qoe_exit, qoe_fail, qoe_error
    public :: qoe_protect, qoe_protect_bytes, qoe_saved_shape, qoe_same_on_all_ranks, qoe_part_of
    public :: qoe_resume, qoe_safepoint, qoe_due, qoe_checkpoint, qoe_request_checkpoint, qoe_request_stop
    public :: qoe_resume_files, qoe_file, qoe_abandon_save
    public :: qoe_output, qoe_set_total, qoe_progress, qoe_workers
    public :: qoe_declare_domain, qoe_consume, qoe_release

    integer, parameter, public :: QOE_GO = 0, QOE_STOP = 1, QOE_FAILED = -1

    !> A named account of a resource.
    type, public :: qoe_domain
        private
        type(c_ptr) :: handle = c_null_ptr
    end type qoe_domain

    !> Units of a domain.
    type, public :: qoe_grant
        private
        type(c_ptr) :: handle = c_null_ptr
    end type qoe_grant

    ! Values of qoe_type and qoe_order.
    integer(c_int), parameter :: bytes = 1, i8 = 2, i16 = 3, i32 = 4, i64 = 5, f32 = 10, f64 = 11
    integer(c_int), parameter :: complex_f32 = 12, complex_f64 = 13, bytes16 = 14, bytes32 = 15
    integer(c_int), parameter :: column_major = 1

    !> How a unit is to be opened.
    type :: opening
        character(:), allocatable :: file, form, access
        integer :: unit = -1
    end type opening

    !> Takes a scalar or a contiguous array of any rank. It must have the attribute `target` or `pointer`, or the
    !> compiler could keep its value where a checkpoint does not look.
    interface qoe_protect
        module procedure protect_text
        module procedure protect_int8
        module procedure protect_int16
        module procedure protect_int32
        module procedure protect_int64
        module procedure protect_real32
        module procedure protect_real64
        module procedure protect_complex32
        module procedure protect_complex64
        module procedure protect_logical
        module procedure protect_bool
#ifdef __GFC_INT_16__
        module procedure protect_int128
#endif
#ifdef __GFC_REAL_10__
        module procedure protect_real80
        module procedure protect_complex80
#endif
#ifdef __GFC_REAL_16__
        module procedure protect_real128
        module procedure protect_complex128
#endif
    end interface qoe_protect

    interface qoe_saved_shape
        module procedure saved_shape_int32, saved_shape_int64
    end interface qoe_saved_shape

    interface qoe_part_of
        module procedure part_of_int32, part_of_int64
    end interface qoe_part_of

    interface qoe_set_total
        module procedure set_total_int32, set_total_int64
    end interface qoe_set_total

    interface qoe_progress
        module procedure progress_int32, progress_int64
    end interface qoe_progress

    abstract interface
        integer(c_int) function takes_nothing() bind(c)
            import
            implicit none(type, external)
        end function takes_nothing

        integer(c_int) function takes_text(text) bind(c)
            import
            implicit none(type, external)
            character(kind=c_char), intent(in) :: text(*)
        end function takes_text

        integer(c_int) function takes_number(number) bind(c)
            import
            implicit none(type, external)
            integer(c_int), value :: number
        end function takes_number
    end interface

    procedure(takes_text), bind(c, name="qoe_input") :: c_input
    procedure(takes_text), bind(c, name="qoe_ignore_file") :: c_ignore_file
    procedure(takes_text), bind(c, name="qoe_ignore_flag") :: c_ignore_flag
    procedure(takes_text), bind(c, name="qoe_ignore_option") :: c_ignore_option
    procedure(takes_text), bind(c, name="qoe_ignore_variable") :: c_ignore_variable
    procedure(takes_text), bind(c, name="qoe_same_on_all_ranks") :: c_same_on_all_ranks
    procedure(takes_text), bind(c, name="qoe_abandon_save") :: c_abandon_save
    procedure(takes_nothing), bind(c, name="qoe_ignore_arguments") :: c_ignore_arguments
    procedure(takes_nothing), bind(c, name="qoe_request_checkpoint") :: c_request_checkpoint
    procedure(takes_nothing), bind(c, name="qoe_request_stop") :: c_request_stop
    procedure(takes_nothing), bind(c, name="qoe_due") :: c_due
    procedure(takes_nothing), bind(c, name="qoe_resume") :: qoe_resume
    procedure(takes_nothing), bind(c, name="qoe_resume_files") :: qoe_resume_files
    procedure(takes_nothing), bind(c, name="qoe_safepoint") :: qoe_safepoint
    procedure(takes_nothing), bind(c, name="qoe_checkpoint") :: qoe_checkpoint
    procedure(takes_nothing), bind(c, name="qoe_finish") :: qoe_finish
    procedure(takes_number), bind(c, name="qoe_leave_signal") :: c_leave_signal
    procedure(takes_number), bind(c, name="qoe_workers") :: qoe_workers

    interface
        integer(c_int) function c_parameter(name, text) bind(c, name="qoe_parameter")
            import
            implicit none(type, external)
            character(kind=c_char), intent(in) :: name(*), text(*)
        end function c_parameter

        integer(c_int) function c_start(argc, argv) bind(c, name="qoe_start")
            import
            implicit none(type, external)
            integer(c_int), value :: argc
            type(c_ptr), value :: argv
        end function c_start

        subroutine c_fail(message) bind(c, name="qoe_fail")
            import
            implicit none(type, external)
            character(kind=c_char), intent(in) :: message(*)
        end subroutine c_fail

        type(c_ptr) function c_error() bind(c, name="qoe_error")
            import
            implicit none(type, external)
        end function c_error

        integer(c_int) function c_protect(name, memory, dimensions, sizes, element, order) &
            bind(c, name="qoe_protect_array")
            import
            implicit none(type, external)
            character(kind=c_char), intent(in) :: name(*)
            type(c_ptr), value :: memory
            integer(c_int), value :: dimensions
            integer(c_size_t), intent(in) :: sizes(*)
            integer(c_int), value :: element, order
        end function c_protect

        integer(c_int) function c_saved_shape(name, dimensions, sizes) bind(c, name="qoe_saved_shape")
            import
            implicit none(type, external)
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int), value :: dimensions
            integer(c_size_t), intent(inout) :: sizes(*)
        end function c_saved_shape

        integer(c_int) function c_part_of(name, dimensions, whole, offset, halo) bind(c, name="qoe_part_of")
            import
            implicit none(type, external)
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int), value :: dimensions
            integer(c_size_t), intent(in) :: whole(*), offset(*), halo(*)
        end function c_part_of

        type(c_ptr) function c_file(name) bind(c, name="qoe_file")
            import
            implicit none(type, external)
            character(kind=c_char), intent(in) :: name(*)
        end function c_file

        integer(c_int) function c_output(path, context, opener) bind(c, name="qoe_output_unit")
            import
            implicit none(type, external)
            character(kind=c_char), intent(in) :: path(*)
            type(c_ptr), value :: context
            type(c_funptr), value :: opener
        end function c_output

        subroutine c_flush_units_with(flusher) bind(c, name="qoe_flush_units_with")
            import
            implicit none(type, external)
            type(c_funptr), value :: flusher
        end subroutine c_flush_units_with

        subroutine c_find_units_with(finder) bind(c, name="qoe_find_units_with")
            import
            implicit none(type, external)
            type(c_funptr), value :: finder
        end subroutine c_find_units_with

        integer(c_int) function c_set_total(units) bind(c, name="qoe_set_total")
            import
            implicit none(type, external)
            integer(c_int64_t), value :: units
        end function c_set_total

        subroutine c_progress(units) bind(c, name="qoe_progress")
            import
            implicit none(type, external)
            integer(c_int64_t), value :: units
        end subroutine c_progress

        type(c_ptr) function c_declare_domain(name, limit) bind(c, name="qoe_declare_domain")
            import
            implicit none(type, external)
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int64_t), value :: limit
        end function c_declare_domain

        type(c_ptr) function c_consume(domain, units) bind(c, name="qoe_consume")
            import
            implicit none(type, external)
            type(c_ptr), value :: domain
            integer(c_int64_t), value :: units
        end function c_consume

        subroutine c_release(grant) bind(c, name="qoe_release")
            import
            implicit none(type, external)
            type(c_ptr), value :: grant
        end subroutine c_release

        subroutine c_exit(status) bind(c, name="exit")
            import
            implicit none(type, external)
            integer(c_int), value :: status
        end subroutine c_exit
    end interface

contains

    !> A failure is remembered, and shows at the next safe point.
    subroutine done(status)
        integer(c_int), intent(in) :: status
        associate (unused => status)
        end associate
    end subroutine done

    pure function c_text(text)
        character(*), intent(in) :: text
        character(len_trim(text) + 1, c_char) :: c_text
        c_text = trim(text)//c_null_char
    end function c_text

    function from_c(address) result(text)
        type(c_ptr), intent(in) :: address
        character(:), allocatable :: text
        character(kind=c_char), pointer :: letters(:)
        text = ""
        if (.not. c_associated(address)) return
        call c_f_pointer(address, letters, [huge(0)])
        do while (letters(len(text) + 1) /= c_null_char)
            text = text//letters(len(text) + 1)
        end do
    end function from_c

    subroutine qoe_parameter(name, text)
        character(*), intent(in) :: name, text
        call done(c_parameter(c_text(name), c_text(text)))
    end subroutine qoe_parameter

    subroutine qoe_input(file)
        character(*), intent(in) :: file
        call done(c_input(c_text(file)))
    end subroutine qoe_input

    subroutine qoe_ignore_file(file)
        character(*), intent(in) :: file
        call done(c_ignore_file(c_text(file)))
    end subroutine qoe_ignore_file

    subroutine qoe_ignore_flag(flag)
        character(*), intent(in) :: flag
        call done(c_ignore_flag(c_text(flag)))
    end subroutine qoe_ignore_flag

    subroutine qoe_ignore_option(option)
        character(*), intent(in) :: option
        call done(c_ignore_option(c_text(option)))
    end subroutine qoe_ignore_option

    subroutine qoe_ignore_variable(name)
        character(*), intent(in) :: name
        call done(c_ignore_variable(c_text(name)))
    end subroutine qoe_ignore_variable

    subroutine qoe_same_on_all_ranks(name)
        character(*), intent(in) :: name
        call done(c_same_on_all_ranks(c_text(name)))
    end subroutine qoe_same_on_all_ranks

    subroutine qoe_abandon_save(cause)
        character(*), intent(in) :: cause
        call done(c_abandon_save(c_text(cause)))
    end subroutine qoe_abandon_save

    subroutine qoe_ignore_arguments()
        call done(c_ignore_arguments())
    end subroutine qoe_ignore_arguments

    subroutine qoe_request_checkpoint()
        call done(c_request_checkpoint())
    end subroutine qoe_request_checkpoint

    subroutine qoe_request_stop()
        call done(c_request_stop())
    end subroutine qoe_request_stop

    subroutine qoe_leave_signal(number)
        integer, intent(in) :: number
        call done(c_leave_signal(int(number, c_int)))
    end subroutine qoe_leave_signal

    !> qoe_start does this. A program whose run is started in another way, as from C, calls it once.
    subroutine qoe_lend_units()
        call c_flush_units_with(c_funloc(flush_unit))
        call c_find_units_with(c_funloc(unit_of))
    end subroutine qoe_lend_units

    subroutine qoe_start()
        call qoe_lend_units()
        call done(c_start(0_c_int, c_null_ptr))
    end subroutine qoe_start

    !> Ends the program with the status of qoe_finish. Unlike `stop`, it prints nothing.
    subroutine qoe_exit()
        integer :: status
        ! The library sees a write that fails, of which gfortran tells nobody.
        ! allow(unchecked-stat)
        flush (output_unit, iostat=status)
        call c_exit(qoe_finish())
    end subroutine qoe_exit

    subroutine qoe_fail(message)
        character(*), intent(in) :: message
        call c_fail(c_text(message))
    end subroutine qoe_fail

    !> The first failure, or no text.
    function qoe_error() result(message)
        character(:), allocatable :: message
        message = from_c(c_error())
    end function qoe_error

    logical function qoe_due()
        qoe_due = c_due() /= 0
    end function qoe_due

    function qoe_file(name) result(path)
        character(*), intent(in) :: name
        character(:), allocatable :: path
        path = from_c(c_file(c_text(name)))
    end function qoe_file

    logical function is_there(name, is_associated)
        character(*), intent(in) :: name
        logical, intent(in) :: is_associated
        is_there = is_associated
        if (.not. is_there) call qoe_fail('qoe_protect: "'//trim(name)//'" is not allocated')
    end function is_there

    !> `length` is that of a text, which becomes the first dimension.
    subroutine protect(name, x, element, length)
        character(*), intent(in) :: name
        type(*), target, intent(in) :: x(..)
        integer(c_int), intent(in) :: element
        integer, intent(in), optional :: length
        integer(c_size_t), allocatable :: sizes(:)
        type(c_ptr) :: memory
        allocate (sizes(rank(x)))
        sizes = shape(x, c_size_t)
        if (present(length)) sizes = [int(length, c_size_t), sizes]
        memory = c_null_ptr
        if (product(sizes) > 0) then
            if (.not. is_contiguous(x)) then
                call qoe_fail('qoe_protect: "'//trim(name)//'" is not contiguous; protect the whole array')
                return
            end if
            memory = c_loc(x)
        end if
        call done(c_protect(c_text(name), memory, size(sizes, kind=c_int), sizes, element, column_major))
    end subroutine protect

    subroutine protect_text(name, x)
        character(*), intent(in) :: name
        character(*), pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, bytes, len(x))
    end subroutine protect_text

    subroutine protect_int8(name, x)
        character(*), intent(in) :: name
        integer(int8), pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, i8)
    end subroutine protect_int8

    subroutine protect_int16(name, x)
        character(*), intent(in) :: name
        integer(int16), pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, i16)
    end subroutine protect_int16

    subroutine protect_int32(name, x)
        character(*), intent(in) :: name
        integer(int32), pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, i32)
    end subroutine protect_int32

    subroutine protect_int64(name, x)
        character(*), intent(in) :: name
        integer(int64), pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, i64)
    end subroutine protect_int64

    subroutine protect_real32(name, x)
        character(*), intent(in) :: name
        real(real32), pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, f32)
    end subroutine protect_real32

    subroutine protect_real64(name, x)
        character(*), intent(in) :: name
        real(real64), pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, f64)
    end subroutine protect_real64

    subroutine protect_complex32(name, x)
        character(*), intent(in) :: name
        complex(real32), pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, complex_f32)
    end subroutine protect_complex32

    subroutine protect_complex64(name, x)
        character(*), intent(in) :: name
        complex(real64), pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, complex_f64)
    end subroutine protect_complex64

    subroutine protect_logical(name, x)
        character(*), intent(in) :: name
        logical, pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, i32)
    end subroutine protect_logical

    subroutine protect_bool(name, x)
        character(*), intent(in) :: name
        logical(c_bool), pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, i8)
    end subroutine protect_bool

#ifdef __GFC_INT_16__
    subroutine protect_int128(name, x)
        character(*), intent(in) :: name
        integer(16), pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, bytes16)
    end subroutine protect_int128

#endif
#ifdef __GFC_REAL_10__
    subroutine protect_real80(name, x)
        character(*), intent(in) :: name
        real(10), pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, bytes16)
    end subroutine protect_real80

    subroutine protect_complex80(name, x)
        character(*), intent(in) :: name
        complex(10), pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, bytes32)
    end subroutine protect_complex80

#endif
#ifdef __GFC_REAL_16__
    subroutine protect_real128(name, x)
        character(*), intent(in) :: name
        real(16), pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, bytes16)
    end subroutine protect_real128

    subroutine protect_complex128(name, x)
        character(*), intent(in) :: name
        complex(16), pointer, intent(in) :: x(..)
        if (is_there(name, associated(x))) call protect(name, x, bytes32)
    end subroutine protect_complex128

#endif

    !> For a derived type with no pointer or allocatable in it: give `c_loc(x)` and `storage_size(x)/8`.
    subroutine qoe_protect_bytes(name, memory, length)
        character(*), intent(in) :: name
        type(c_ptr), intent(in) :: memory
        integer, intent(in) :: length
        call done(c_protect(c_text(name), memory, 1_c_int, [int(length, c_size_t)], bytes, column_major))
    end subroutine qoe_protect_bytes

    !> Writes the shape that an array was saved with. On a fresh start it leaves `sizes` as they are.
    subroutine saved_shape_int64(name, sizes)
        character(*), intent(in) :: name
        integer(int64), intent(inout) :: sizes(:)
        integer(c_size_t) :: saved(size(sizes))
        if (c_saved_shape(c_text(name), size(sizes, kind=c_int), saved) == 1) sizes = saved
    end subroutine saved_shape_int64

    subroutine saved_shape_int32(name, sizes)
        character(*), intent(in) :: name
        integer(int32), intent(inout) :: sizes(:)
        integer(int64) :: wide(size(sizes))
        wide = sizes
        call saved_shape_int64(name, wide)
        sizes = int(wide, int32)
    end subroutine saved_shape_int32

    !> `offset` counts the elements before the block, and so is 0 for the first.
    subroutine part_of_int64(name, whole, offset, halo)
        character(*), intent(in) :: name
        integer(int64), intent(in) :: whole(:), offset(:)
        integer(int64), intent(in), optional :: halo(:)
        integer(c_size_t), allocatable :: ghosts(:)
        allocate (ghosts(size(whole)), source=0_c_size_t)
        if (present(halo)) ghosts = int(halo, c_size_t)
        if (size(offset) /= size(whole) .or. size(ghosts) /= size(whole)) then
            call qoe_fail('qoe_part_of: the whole, the offset and the halo of "'//trim(name)// &
                          '" each need one number for each dimension')
            return
        end if
        call done(c_part_of(c_text(name), size(whole, kind=c_int), int(whole, c_size_t), &
                            int(offset, c_size_t), ghosts))
    end subroutine part_of_int64

    subroutine part_of_int32(name, whole, offset, halo)
        character(*), intent(in) :: name
        integer(int32), intent(in) :: whole(:), offset(:)
        integer(int32), intent(in), optional :: halo(:)
        if (present(halo)) then
            call part_of_int64(name, int(whole, int64), int(offset, int64), int(halo, int64))
        else
            call part_of_int64(name, int(whole, int64), int(offset, int64))
        end if
    end subroutine part_of_int32

    !> Opens a new unit on a file that goes back with the state. `form` and `access` are those of `open`.
    subroutine qoe_output(file, unit, form, access)
        character(*), intent(in) :: file
        integer, intent(out) :: unit
        character(*), intent(in), optional :: form, access
        type(opening), target :: how
        call qoe_lend_units()
        how = opening(file, "formatted", "sequential")
        if (present(form)) how%form = form
        if (present(access)) how%access = access
        if (c_output(c_text(file), c_loc(how), c_funloc(open_unit)) == 0) then
            unit = how%unit
        else
            open (newunit=unit, status="scratch", action="readwrite", form=how%form)
        end if
    end subroutine qoe_output

    integer(c_int) function open_unit(context) bind(c, name="")
        type(c_ptr), value :: context
        type(opening), pointer :: how
        integer :: status
        call c_f_pointer(context, how)
        open (newunit=how%unit, file=how%file, status="old", action="write", position="append", &
              form=how%form, access=how%access, iostat=status)
        open_unit = merge(0, 1, status == 0)
    end function open_unit

    !> The unit that has the file open, or -1.
    integer(c_int) function unit_of(path, length) bind(c, name="")
        integer(c_int), value :: length
        character(kind=c_char), intent(in) :: path(length)
        character(length) :: file
        integer :: status
        file = transfer(path, file)
        inquire (file=file, number=unit_of, iostat=status)
        if (status /= 0) unit_of = -1
    end function unit_of

    !> The library sees by itself if a write fails.
    subroutine flush_unit(path, length) bind(c, name="")
        integer(c_int), value :: length
        character(kind=c_char), intent(in) :: path(length)
        integer :: unit, status
        unit = unit_of(path, length)
        ! allow(unchecked-stat)
        if (unit /= -1) flush (unit, iostat=status)
    end subroutine flush_unit

    subroutine set_total_int64(units)
        integer(int64), intent(in) :: units
        call done(c_set_total(units))
    end subroutine set_total_int64

    subroutine set_total_int32(units)
        integer(int32), intent(in) :: units
        call set_total_int64(int(units, int64))
    end subroutine set_total_int32

    subroutine progress_int64(units)
        integer(int64), intent(in) :: units
        call c_progress(units)
    end subroutine progress_int64

    subroutine progress_int32(units)
        integer(int32), intent(in) :: units
        call c_progress(int(units, int64))
    end subroutine progress_int32

    type(qoe_domain) function qoe_declare_domain(name, limit) result(domain)
        character(*), intent(in) :: name
        integer, intent(in), optional :: limit
        integer(c_int64_t) :: most
        most = -1
        if (present(limit)) most = limit
        domain%handle = c_declare_domain(c_text(name), most)
    end function qoe_declare_domain

    !> Says whether the units have been granted.
    logical function qoe_consume(domain, units, grant)
        type(qoe_domain), intent(in) :: domain
        integer, intent(in) :: units
        type(qoe_grant), intent(out) :: grant
        grant%handle = c_consume(domain%handle, int(units, c_int64_t))
        qoe_consume = c_associated(grant%handle)
    end function qoe_consume

    subroutine qoe_release(grant)
        type(qoe_grant), intent(inout) :: grant
        call c_release(grant%handle)
        grant%handle = c_null_ptr
    end subroutine qoe_release
end module qoe

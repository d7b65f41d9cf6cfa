!> Starts qoe on the ranks of an MPI communicator. It is compiled with the program, so that one build of the
!> library serves every MPI.
module qoe_mpi
    use, intrinsic :: iso_c_binding, only: c_funloc, c_funptr, c_int, c_int64_t, c_null_ptr, c_ptr
    use mpi_f08, only: MPI_Abort, MPI_ADDRESS_KIND, MPI_Allreduce, MPI_Comm, MPI_Comm_create_keyval, &
                       MPI_Comm_dup, MPI_COMM_NULL_COPY_FN, MPI_Comm_rank, MPI_COMM_SELF, MPI_Comm_set_attr, &
                       MPI_Comm_set_errhandler, MPI_Comm_size, MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL, &
                       MPI_Finalize, MPI_Initialized, MPI_INTEGER8, MPI_SUCCESS, MPI_SUM
    use qoe, only: qoe_fail, qoe_lend_units
    implicit none(type, external)
    private

    public :: qoe_start_mpi

    !> Like qoe_start. Every rank of the communicator calls it, after MPI_Init. qoe_exit calls MPI_Finalize,
    !> unless the program has.
    interface qoe_start_mpi
        module procedure start_with_handle, start_with_type
    end interface qoe_start_mpi

    type, bind(c) :: qoe_ranks
        integer(c_int) :: rank, count
        type(c_ptr) :: context
        type(c_funptr) :: sum, abort, finalize
    end type qoe_ranks

    interface
        integer(c_int) function c_start_ranks(argc, argv, ranks) bind(c, name="qoe_start_ranks")
            import
            implicit none(type, external)
            integer(c_int), value :: argc
            type(c_ptr), value :: argv
            type(qoe_ranks), intent(in) :: ranks
        end function c_start_ranks

        subroutine c_leave_ranks() bind(c, name="qoe_leave_ranks")
            implicit none(type, external)
        end subroutine c_leave_ranks
    end interface

    !> A communicator of our own, so that no sum can be taken for a call of the program's.
    type(MPI_Comm), allocatable :: own

contains

    subroutine start_with_handle(comm)
        integer, intent(in) :: comm
        call start_with_type(MPI_Comm(comm))
    end subroutine start_with_handle

    subroutine start_with_type(comm)
        type(MPI_Comm), intent(in) :: comm
        integer :: rank, count, key, status
        logical :: is_initialised
        call MPI_Initialized(is_initialised)
        if (.not. is_initialised) then
            call qoe_fail("qoe_start_mpi: call MPI_Init first")
            return
        end if
        if (.not. allocated(own)) then
            allocate (own)
            call MPI_Comm_dup(comm, own)
            call MPI_Comm_set_errhandler(own, MPI_ERRORS_ARE_FATAL)
            call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave, key, 0_MPI_ADDRESS_KIND)
            call MPI_Comm_set_attr(MPI_COMM_SELF, key, 0_MPI_ADDRESS_KIND)
        end if
        call qoe_lend_units()
        call MPI_Comm_rank(own, rank)
        call MPI_Comm_size(own, count)
        ! A failure is remembered, and shows at qoe_resume.
        status = c_start_ranks(0_c_int, c_null_ptr, qoe_ranks(rank, count, c_null_ptr, c_funloc(add), &
                                                              c_funloc(abort_all), c_funloc(finalize)))
    end subroutine start_with_type

    subroutine add(context, words, count) bind(c, name="")
        type(c_ptr), value :: context
        integer(c_int), value :: count
        integer(c_int64_t), intent(inout) :: words(count)
        integer(c_int64_t), allocatable :: terms(:)
        associate (unused => context)
        end associate
        allocate (terms, source=words)
        call MPI_Allreduce(terms, words, count, MPI_INTEGER8, MPI_SUM, own)
    end subroutine add

    subroutine abort_all(context, status) bind(c, name="")
        type(c_ptr), value :: context
        integer(c_int), value :: status
        associate (unused => context)
        end associate
        call MPI_Abort(MPI_COMM_WORLD, status)
    end subroutine abort_all

    subroutine finalize(context) bind(c, name="")
        type(c_ptr), value :: context
        associate (unused => context)
        end associate
        call MPI_Finalize()
    end subroutine finalize

    !> MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF. The standard gives these no intents.
    subroutine leave(comm, key, attribute, extra, error)
        ! allow(missing-intent)
        type(MPI_Comm) :: comm
        ! allow(missing-intent)
        integer :: key, error
        ! allow(missing-intent)
        integer(MPI_ADDRESS_KIND) :: attribute, extra
        associate (unused => [comm%MPI_VAL, key], unused_too => [attribute, extra])
        end associate
        call c_leave_ranks()
        error = MPI_SUCCESS
    end subroutine leave
end module qoe_mpi

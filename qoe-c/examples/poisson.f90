!> Solves Poisson's equation on a square by Jacobi's method. Each rank has a band of columns, and any number of
!> ranks can go on from a checkpoint. The results do not depend on that number.
!>
!>     mpiexec -n RANKS poisson [SIZE [SWEEPS]]
program poisson
    use, intrinsic :: iso_fortran_env, only: int64, real64
    use mpi_f08, only: MPI_Allreduce, MPI_BXOR, MPI_Comm_rank, MPI_Comm_size, MPI_COMM_WORLD, &
                       MPI_DOUBLE_PRECISION, MPI_Init, MPI_INTEGER8, MPI_MAX, MPI_PROC_NULL, MPI_Sendrecv, &
                       MPI_STATUS_IGNORE
    use qoe, only: QOE_GO, qoe_exit, qoe_output, qoe_part_of, qoe_progress, qoe_protect, qoe_resume, &
                   qoe_safepoint, qoe_same_on_all_ranks, qoe_set_total
    use qoe_mpi, only: qoe_start_mpi
    implicit none(type, external)

    real(real64), allocatable, target :: u(:, :)
    integer, target :: sweep
    integer :: n, sweeps, rank, ranks, first, last, rows
    real(real64) :: change
    integer(int64) :: sum_of_all

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    call qoe_start_mpi(MPI_COMM_WORLD)
    n = max(argument(1, 1000), ranks)
    sweeps = argument(2, 10000)
    first = rank*n/ranks + 1
    last = (rank + 1)*n/ranks
    allocate (u(0:n + 1, first - 1:last + 1), source=0.0_real64)
    sweep = 0

    call qoe_protect("u", u)
    call qoe_part_of("u", whole=[n, n], offset=[0, first - 1], halo=[1, 1])
    call qoe_protect("sweep", sweep)
    call qoe_same_on_all_ranks("sweep")
    if (rank == 0) then
        call qoe_output("changes.txt", rows)
        write (rows, "(a)") "# sweep, largest change"
    end if
    if (qoe_resume() < 0) call qoe_exit()
    call qoe_set_total(sweeps)

    do while (sweep < sweeps)
        call exchange()
        change = relax()
        sweep = sweep + 1
        if (rank == 0) write (rows, "(i0, es25.16)") sweep, change
        call qoe_progress(1)
        if (qoe_safepoint() /= QOE_GO) call qoe_exit()
    end do

    sum_of_all = checksum()
    if (rank == 0) print "(a, z16.16)", "checksum: ", sum_of_all
    call qoe_exit()

contains

    integer function argument(number, default)
        integer, intent(in) :: number, default
        character(32) :: text
        call get_command_argument(number, text)
        argument = default
        if (text /= "") read (text, *) argument
    end function argument

    !> Fills the ghost columns from the neighbours.
    subroutine exchange()
        integer :: left, right
        left = merge(rank - 1, MPI_PROC_NULL, rank > 0)
        right = merge(rank + 1, MPI_PROC_NULL, rank < ranks - 1)
        call MPI_Sendrecv(u(:, first), n + 2, MPI_DOUBLE_PRECISION, left, 0, u(:, last + 1), n + 2, &
                          MPI_DOUBLE_PRECISION, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
        call MPI_Sendrecv(u(:, last), n + 2, MPI_DOUBLE_PRECISION, right, 1, u(:, first - 1), n + 2, &
                          MPI_DOUBLE_PRECISION, left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    end subroutine exchange

    !> Does one sweep, and gives the largest change on any rank.
    real(real64) function relax() result(largest)
        real(real64) :: before(n), column(n), source, own
        integer :: j
        own = 0
        before = u(1:n, first - 1)
        do j = first, last
            source = real(j, real64)/real(n, real64)**3
            column = ((u(0:n - 1, j) + u(2:n + 1, j)) + (before + u(1:n, j + 1)) + source)/4
            own = max(own, maxval(abs(column - u(1:n, j))))
            before = u(1:n, j)
            u(1:n, j) = column
        end do
        call MPI_Allreduce(own, largest, 1, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD)
    end function relax

    !> Depends on each value's bits and on its place.
    integer(int64) function checksum()
        integer(int64) :: own, of_column
        integer :: i, j
        own = 0
        do j = first, last
            of_column = j
            do i = 1, n
                of_column = ieor(ishftc(of_column, 7), transfer(u(i, j), own))
            end do
            own = ieor(own, ishftc(of_column, mod(j, 61)))
        end do
        call MPI_Allreduce(own, checksum, 1, MPI_INTEGER8, MPI_BXOR, MPI_COMM_WORLD)
    end function checksum
end program poisson

!> Small programs, some right and some not. The first argument names one.
program cases
    use, intrinsic :: iso_c_binding, only: c_int, c_loc
    use, intrinsic :: iso_fortran_env, only: input_unit, int8, int16, int64, real32, real64, real128
    use qoe, only: QOE_GO, qoe_checkpoint, qoe_consume, qoe_declare_domain, qoe_domain, qoe_due, qoe_exit, &
                   qoe_file, qoe_grant, qoe_output, qoe_progress, qoe_protect, qoe_protect_bytes, qoe_release, &
                   qoe_resume, qoe_resume_files, qoe_safepoint, qoe_saved_shape, qoe_start, qoe_workers
    implicit none(type, external)

    interface
        subroutine raise(number) bind(c)
            import
            implicit none(type, external)
            integer(c_int), value :: number
        end subroutine raise
    end interface

    integer, parameter :: steps = 40
    integer, target :: step, total
    integer :: term
    character(20) :: which

    step = 0
    total = 0
    term = 1
    call get_command_argument(1, which)
    if (which == "namelist") call read_namelist()
    call qoe_start()
    select case (which)
    case ("kinds")
        call kinds()
    case ("rows", "own-rows", "own-log")
        call rows()
    case ("appended")
        call appended()
    case ("own-result")
        call own_result()
    case ("files")
        call files()
    case ("careless", "skips")
        call records()
    case ("resources")
        call resources()
    case default
        call add_up()
    end select
    call qoe_exit()

contains

    integer function number_in(variable)
        character(*), intent(in) :: variable
        character(20) :: text
        call get_environment_variable(variable, text)
        number_in = -1
        if (text /= "") read (text, *) number_in
    end function number_in

    subroutine strike()
        if (number_in("QOE_TEST_SAVE") == step) then
            if (qoe_checkpoint() /= 1) call qoe_exit()
        end if
        if (number_in("QOE_TEST_STOP") == step) call raise(15)
        if (number_in("QOE_TEST_KILL") == step) call raise(9)
    end subroutine strike

    subroutine resume()
        call qoe_protect("step", step)
        call qoe_protect("total", total)
        if (qoe_resume() < 0) call qoe_exit()
    end subroutine resume

    !> Takes a step, unless the work is done.
    logical function goes_on()
        call strike()
        if (qoe_safepoint() /= QOE_GO) call qoe_exit()
        goes_on = step < steps
        if (.not. goes_on) return
        step = step + 1
        total = total + term*step
        call qoe_progress(1)
    end function goes_on

    subroutine read_namelist()
        integer :: unit
        namelist /settings/ term
        open (newunit=unit, file="settings.nml")
        read (unit, nml=settings)
    end subroutine read_namelist

    subroutine add_up()
        real(real64), allocatable, target :: grid(:, :)
        if (which == "from-input") read (*, *) term
        if (which == "from-variable") term = number_in("FACTOR")
        if (which == "strided") allocate (grid(4, 4))
        if (which == "strided") call qoe_protect("grid", grid(1:2, :))
        if (which == "unallocated") call qoe_protect("grid", grid)
        call resume()
        do while (goes_on())
        end do
        print "(i0)", total
    end subroutine add_up

    !> The second argument names a file with a number for each step.
    subroutine records()
        character(20) :: file
        integer :: unit, record, status
        call get_command_argument(2, file)
        unit = input_unit
        if (file /= "-") open (newunit=unit, file=file)
        call resume()
        if (number_in("QOE_TEST_SKIP") == 1) which = "skips"
        do record = 1, merge(step, 0, which == "skips")
            read (unit, *)
        end do
        do
            read (unit, *, iostat=status) term
            if (status /= 0) exit
            step = step + 1
            total = total + term
            call strike()
            if (qoe_safepoint() /= QOE_GO) call qoe_exit()
        end do
        print "(i0)", total
    end subroutine records

    subroutine kinds()
        type :: particle
            real(real64) :: x
            integer(int64) :: hits
        end type particle
        integer(int8), target :: tiny
        integer(int16), target :: small(2)
        real(real32), target :: cube(2, 3, 4)
        real(real128), target :: wide(2)
        complex(real64), target :: wave(3)
        logical, target :: is_odd
        character(3), target :: words(2)
        type(particle), target :: one
        integer(int64), allocatable, target :: list(:, :)
        integer :: sizes(2)
        one = particle(0, 0)
        tiny = 0
        small = 0
        cube = 0
        wide = 0
        wave = 0
        is_odd = .false.
        words = "abc"
        sizes = [2, 0]
        call qoe_saved_shape("list", sizes)
        allocate (list(sizes(1), sizes(2)))
        call qoe_protect("tiny", tiny)
        call qoe_protect("small", small)
        call qoe_protect("cube", cube(:, :, 2:4))
        call qoe_protect("wide", wide)
        call qoe_protect("wave", wave)
        call qoe_protect("is odd", is_odd)
        call qoe_protect("words", words)
        call qoe_protect("list", list)
        call qoe_protect_bytes("one", c_loc(one), storage_size(one)/8)
        call resume()
        do while (goes_on())
            tiny = tiny + 1_int8
            small(2) = small(2) + 2_int16
            cube(2, 3, 4) = cube(2, 3, 4) + 3
            wide(2) = wide(2) + 4
            wave(3) = wave(3) + (0, 5)
            is_odd = .not. is_odd
            words(2) = words(2) (2:3)//words(2) (1:1)
            one%hits = one%hits + 6
            list = reshape([list, 0_int64, int(step, int64)], [2, step])
            call qoe_protect("list", list)
        end do
        print "(7(i0, 1x), l1, 1x, a)", tiny, small(2), nint(cube(2, 3, 4)), nint(wide(2)), &
            nint(aimag(wave(3))), one%hits, sum(list), is_odd, words(2)
    end subroutine kinds

    subroutine rows()
        integer :: early, late, binary
        if (which == "rows") then
            call qoe_output("early.txt", early)
        else
            open (newunit=early, file="early.txt", position=merge("append", "asis  ", which == "own-log"))
        end if
        call qoe_output("late.txt", late)
        call qoe_output("binary", binary, form="unformatted", access="stream")
        write (early, "(a)") "before the resume"
        call resume()
        write (late, "(a)") "step,sum"
        do while (goes_on())
            write (early, "(i0)") total
            write (late, "(i0, ',', i0)") step, total
            write (binary) int(step, int8)
        end do
        close (early)
        write (late, "(a)") "after the end"
    end subroutine rows

    subroutine appended()
        integer :: early, late
        open (newunit=early, file="early.txt", status="replace")
        write (early, "(a)") "before the resume"
        close (early)
        open (newunit=late, file="late.txt")
        write (late, "(a)") "step,sum"
        close (late)
        open (newunit=early, file="early.txt", position="append")
        call resume()
        do while (goes_on())
            write (early, "(i0)") total
            open (newunit=late, file="late.txt", position="append")
            write (late, "(i0, ',', i0)") step, total
            close (late)
        end do
        close (early)
    end subroutine appended

    subroutine own_result()
        integer :: plain, replaced
        open (newunit=plain, file="result.txt")
        open (newunit=replaced, file="again.txt", status="replace", action="write")
        call add_up()
        write (plain, "(i0)") total
        write (replaced, "(i0)") total
    end subroutine own_result

    subroutine files()
        integer :: unit
        if (qoe_resume_files() == 1) then
            open (newunit=unit, file=qoe_file("restart"), form="unformatted", action="read")
            read (unit) step, total
            close (unit)
        end if
        do while (step < steps)
            step = step + 1
            total = total + step
            call strike()
            if (qoe_due()) then
                open (newunit=unit, file=qoe_file("restart"), form="unformatted", action="write")
                write (unit) step, total
                close (unit)
            end if
            if (qoe_safepoint() /= QOE_GO) call qoe_exit()
        end do
        print "(i0)", total
    end subroutine files

    subroutine resources()
        type(qoe_domain) :: seats
        type(qoe_grant) :: grants(3)
        logical :: is_granted(3)
        seats = qoe_declare_domain("seats", 2)
        is_granted(1) = qoe_consume(seats, 2, grants(1))
        is_granted(2) = qoe_consume(seats, 1, grants(2))
        call qoe_release(grants(1))
        is_granted(3) = qoe_consume(seats, 1, grants(3))
        print "(3l1, i2)", is_granted, qoe_workers(1)
    end subroutine resources
end program cases

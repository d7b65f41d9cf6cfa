/* The few MPI calls of sor-mpi, with no type or constant that differs between MPI libraries.
 * By default, MPI ends the job on any error. */
#include <mpi.h>
#include <stdint.h>

void sor_mpi_start(int *rank, int *count) {
    int provided;
    MPI_Init_thread(0, 0, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, count);
}

void sor_mpi_sum(uint64_t *words, int len) {
    MPI_Allreduce(MPI_IN_PLACE, words, len, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
}

void sor_mpi_swap(int peer, const double *out, double *in, int len) {
    MPI_Sendrecv(out, len, MPI_DOUBLE, peer, 0, in, len, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

void sor_mpi_finalize(void) { MPI_Finalize(); }

void sor_mpi_abort(int status) { MPI_Abort(MPI_COMM_WORLD, status); }

/* Starts qoe on the ranks of an MPI communicator. It is compiled with the program, so that one build of the
 * library serves every MPI. */
#ifndef QOE_MPI_H
#define QOE_MPI_H

#include <mpi.h>

#include "qoe.h"

static inline void qoe_mpi_sum(void *comm, uint64_t *words, int count) {
    MPI_Allreduce(MPI_IN_PLACE, words, count, MPI_UINT64_T, MPI_SUM, *(MPI_Comm *)comm);
}

static inline void qoe_mpi_abort(void *comm, int status) {
    (void)comm;
    MPI_Abort(MPI_COMM_WORLD, status);
}

static inline void qoe_mpi_finalize(void *comm) {
    (void)comm;
    MPI_Finalize();
}

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF. */
static inline int qoe_mpi_leave(MPI_Comm self, int key, void *comm, void *extra) {
    (void)self;
    (void)key;
    (void)extra;
    qoe_leave_ranks();
    return MPI_Comm_free((MPI_Comm *)comm);
}

/* Like qoe_start. Every rank of `comm` calls it, after MPI_Init. qoe_finish may come before MPI_Finalize or
 * after it. */
static inline int qoe_start_mpi(int argc, char *const *argv, MPI_Comm comm) {
    static MPI_Comm own;
    static qoe_ranks ranks = {0, 0, &own, qoe_mpi_sum, qoe_mpi_abort, qoe_mpi_finalize};
    int is_initialised = 0;
    MPI_Initialized(&is_initialised);
    if (!is_initialised) {
        qoe_fail("qoe_start_mpi: call MPI_Init first");
        return -1;
    }
    if (ranks.count == 0) {
        int key = 0;
        MPI_Comm_dup(comm, &own);
        MPI_Comm_set_errhandler(own, MPI_ERRORS_ARE_FATAL);
        MPI_Comm_rank(own, &ranks.rank);
        MPI_Comm_size(own, &ranks.count);
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, qoe_mpi_leave, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, &own);
    }
    return qoe_start_ranks(argc, argv, &ranks);
}

#endif

/* qoe: checkpoints, limits and progress for programs that run for days. docs/c.md shows its use.
 *
 * A failure is remembered. After one, qoe_resume gives -1, qoe_safepoint does not give QOE_GO, and
 * qoe_finish tells of it and does not give 0. So a program need check only those three. A function
 * that gives an int and says no more gives 0, or -1 after a failure.
 */
#ifndef QOE_H
#define QOE_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- What defines the problem. Call these before qoe_start. ---- */

/* Names a value that defines the problem. Parameters name the default folder. */
int qoe_parameter(const char *name, const char *value);
/* Names a file that defines the problem, such as one that only a child process reads. */
int qoe_input(const char *file);
/* Leaves out a file that the program reads, or all in a folder. */
int qoe_ignore_file(const char *file);
/* Leaves out an argument that stands alone, such as "-v". */
int qoe_ignore_flag(const char *flag);
/* Leaves out an argument and its value, such as "--threads". */
int qoe_ignore_option(const char *option);
/* Leaves out a variable of the environment. */
int qoe_ignore_variable(const char *name);
/* Leaves out all arguments, where the parameters say all that they do. */
int qoe_ignore_arguments(void);
/* Leaves SIGTERM, SIGINT, SIGHUP or SIGUSR1 to the program. */
int qoe_leave_signal(int number);

/* ---- The run. A process has one. ---- */

/* Locks the run's folder, and puts its policy into force. With 0 and NULL, qoe finds the arguments. */
int qoe_start(int argc, char *const *argv);
/* Ends the run, and gives the exit status: 0 if it has finished, 75 if it is saved and the same command
 * goes on, 2 for a bad policy, and else 1. It reads no region. A second call gives the same. */
int qoe_finish(void);
/* Fails the run with the program's own message. Its checkpoints stay. */
void qoe_fail(const char *message);
/* The first failure, or NULL. */
const char *qoe_error(void);

/* ---- Regions: the memory that is saved. ---- */

typedef enum qoe_type {
    QOE_BYTES = 1, /* For a struct, or a generator's state. It must hold no pointer. */
    QOE_I8 = 2,
    QOE_I16 = 3,
    QOE_I32 = 4,
    QOE_I64 = 5,
    QOE_U8 = 6,
    QOE_U16 = 7,
    QOE_U32 = 8,
    QOE_U64 = 9,
    QOE_F32 = 10,
    QOE_F64 = 11,
    QOE_COMPLEX_F32 = 12,
    QOE_COMPLEX_F64 = 13,
    QOE_BYTES16 = 14, /* Any number of 16 bytes, such as a long double. */
    QOE_BYTES32 = 15
} qoe_type;

typedef enum qoe_order { QOE_ROW_MAJOR = 0, QOE_COLUMN_MAJOR = 1 } qoe_order;

/* Says that `count` elements at `data` are a part of the state. Each name comes first before qoe_resume.
 * The same name again follows memory that has moved, grown, or been swapped with another buffer. */
int qoe_protect(const char *name, void *data, size_t count, qoe_type type);
/* The same, with a shape. */
int qoe_protect_array(const char *name, void *data, int dimensions, const size_t *shape, qoe_type type,
                      qoe_order order);
/* Before qoe_resume: how many elements a region was saved with, or else `fresh`. */
size_t qoe_saved_count(const char *name, size_t fresh);
/* Before qoe_resume: gives 1 and writes the shape that a region was saved with, or gives 0 and leaves it.
 * For a part of an array, both functions tell of the whole. */
int qoe_saved_shape(const char *name, int dimensions, size_t *shape);

/* ---- Saving. One thread makes these calls, while no other changes a region or writes to an output. ---- */

enum { QOE_GO = 0, QOE_STOP = 1, QOE_FAILED = -1 };

/* Gives 1 if it has filled the regions from a checkpoint, 0 on a fresh start, and -1 if the program must end.
 */
int qoe_resume(void);
/* Says that the program could go on from its regions as they are, and saves them if that is due. Unless it
 * gives QOE_GO, the program must end. */
int qoe_safepoint(void);
/* Gives 1 if the qoe_safepoint that must follow will save, and else 0. */
int qoe_due(void);
/* A safe point that saves, and waits until that is durable. Gives 1 if it is, 0 after a warning that it is
 * not, and -1 if the program must end. */
int qoe_checkpoint(void);
/* Asks for a checkpoint at the next safe point. Any thread may. */
int qoe_request_checkpoint(void);
/* Asks for a checkpoint at the next safe point, and then a stop. Any thread may. */
int qoe_request_stop(void);

/* ---- File mode, for a program that writes its own restart files. ---- */

/* Like qoe_resume. If it gives 1, the files are where qoe_file says. When qoe_due gives 1, write them there
 * anew, and close them before qoe_safepoint. */
int qoe_resume_files(void);
/* The path of a restart file, or with "." of their folder. It is never NULL, and is never freed. */
const char *qoe_file(const char *name);
/* Gives up the save that is due, with a warning, as when a file could not be written. The program goes on. */
int qoe_abandon_save(const char *cause);

/* ---- Results, progress and resources. Any thread may call these. ---- */

/* Opens a file that goes back with the state, so that no row is lost or doubled. The stream has no
 * descriptor, and cannot seek. After a failure it takes all and writes nothing. */
FILE *qoe_output(const char *path);
/* Says how much work there is in all, that of earlier runs included. */
int qoe_set_total(int64_t units);
/* Counts work that is done. */
void qoe_progress(int64_t units);
/* How many threads the program has CPU for now, from 1 to `most`. */
int qoe_workers(int most);

typedef struct qoe_domain qoe_domain;
typedef struct qoe_grant qoe_grant;

enum { QOE_UNLIMITED = -1 };

/* A named account of a resource, which the policy can limit too. It is never freed. */
const qoe_domain *qoe_declare_domain(const char *name, int64_t limit);
/* Takes units from a domain, or gives NULL if they are refused. A refusal is no failure. */
qoe_grant *qoe_consume(const qoe_domain *domain, int64_t units);
/* Gives the units back. NULL is allowed. */
void qoe_release(qoe_grant *grant);

/* ---- Several ranks. With MPI, start by qoe_start_mpi of <qoe_mpi.h>. ---- */

/* Says that every rank has the same values in a region, so that any number of ranks can resume from it. */
int qoe_same_on_all_ranks(const char *name);
/* Says that a region is this rank's block of an array of the shape `whole`, and starts at `offset` in that.
 * `halo` is NULL, or how many ghost elements the block has at either end of each dimension. */
int qoe_part_of(const char *name, int dimensions, const size_t *whole, const size_t *offset,
                const size_t *halo);

/* What qoe needs of a library that passes messages. Only `sum` must be given. */
typedef struct qoe_ranks {
    int rank;
    int count;
    void *context;
    /* Replaces each word by its sum over all ranks. */
    void (*sum)(void *context, uint64_t *words, int count);
    /* Ends all ranks, when this one has failed alone. */
    void (*abort)(void *context, int status);
    /* Is called if the process exits after its run, and has not called qoe_leave_ranks. */
    void (*finalize)(void *context);
} qoe_ranks;

/* Like qoe_start, for one of several processes that save and resume as one. */
int qoe_start_ranks(int argc, char *const *argv, const qoe_ranks *ranks);
/* Says that the ranks are about to lose touch, and that no safe point follows. qoe_finish may. */
void qoe_leave_ranks(void);

/* ---- What the Fortran module is made of. ---- */

/* Takes the function that flushes the unit which has a file open, if one has. */
void qoe_flush_units_with(void (*flush)(const char *path, int length));
/* Takes the function that gives the unit which has a file open, or -1. */
void qoe_find_units_with(int (*find)(const char *path, int length));
/* Like qoe_output. `open` opens a unit to append to the file, and gives 0 if that has worked. */
int qoe_output_unit(const char *path, void *context, int (*open)(void *context));

#ifdef __cplusplus
}
#endif

#endif

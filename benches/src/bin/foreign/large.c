/* Saves or restores 1 GiB from malloc. The suite has the same program in Rust.
 *
 *     large save|restore|fwrite|fread RANKS
 *
 * `save` and `fwrite` rewrite all and save, for each line of standard input. Each prints seconds, and
 * `restore` also the most KiB that the process has had beyond its region. The ranks are processes that sleep
 * while they wait, since those of MPI would spin, and there may be fewer cores than ranks.
 */
#include <pthread.h>
#include <qoe.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"

enum { ROWS = 1 << 14, COLUMNS = 1 << 13, MOST_WORDS = 1 << 12 };

static struct {
    pthread_barrier_t barrier;
    _Atomic uint64_t sums[MOST_WORDS];
} * world;

static void need(int holds) {
    if (!holds) {
        perror(qoe_error());
        abort();
    }
}

static void sum(void *context, uint64_t *words, int count) {
    (void)context;
    need(count <= MOST_WORDS);
    for (int at = 0; at < count; at++) {
        world->sums[at] += words[at];
    }
    pthread_barrier_wait(&world->barrier);
    for (int at = 0; at < count; at++) {
        words[at] = world->sums[at];
    }
    pthread_barrier_wait(&world->barrier);
    for (int at = 0; at < count; at++) {
        world->sums[at] = 0;
    }
    pthread_barrier_wait(&world->barrier);
}

/* Gives this process's rank. */
static int fork_ranks(int count) {
    pthread_barrierattr_t shared;
    world = mmap(NULL, sizeof *world, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&world->barrier, &shared, (unsigned)count);
    for (int rank = 1; rank < count; rank++) {
        if (fork() == 0) {
            return rank;
        }
    }
    return 0;
}

/* Leaves the checkpoints as they are, for the next restore. */
static void leave(void) {
    fflush(stdout);
    while (wait(NULL) > 0) {
    }
    _exit(0);
}

static void fill(double *grid, size_t first, size_t count) {
    for (size_t at = 0; at < count; at++) {
        grid[at] = (double)(first + at);
    }
}

static void change(double *grid, size_t count) {
    for (size_t at = 0; at < count; at++) {
        grid[at] += 1;
    }
}

static int is_told_to_save(void) {
    fflush(stdout);
    return getchar() != EOF;
}

static void write_by_hand(double *grid, size_t count) {
    fill(grid, 0, count);
    while (is_told_to_save()) {
        change(grid, count);
        unlink("grid");
        const double start = now();
        FILE *const file = fopen("grid", "w");
        need(file != NULL && fwrite(grid, sizeof *grid, count, file) == count);
        need(fflush(file) == 0 && fsync(fileno(file)) == 0 && fclose(file) == 0);
        printf("%f\n", now() - start);
    }
    leave();
}

static void read_by_hand(double *grid, size_t count) {
    const double start = now();
    FILE *const file = fopen("grid", "r");
    need(file != NULL && fread(grid, sizeof *grid, count, file) == count && fclose(file) == 0);
    printf("%f\n", now() - start);
    leave();
}

int main(int argc, char **argv) {
    need(argc == 3);
    const int count = (int)strtol(argv[2], NULL, 10);
    const qoe_ranks ranks = {fork_ranks(count), count, NULL, sum, NULL, NULL};
    const size_t offset[2] = {(size_t)(ranks.rank * ROWS / count), 0};
    const size_t shape[2] = {(size_t)((ranks.rank + 1) * ROWS / count) - offset[0], COLUMNS};
    const size_t len = shape[0] * COLUMNS;
    double *const grid = malloc(len * sizeof *grid);
    need(grid != NULL);
    if (strcmp(argv[1], "fwrite") == 0) {
        write_by_hand(grid, len);
    } else if (strcmp(argv[1], "fread") == 0) {
        read_by_hand(grid, len);
    }

    const double start = now();
    qoe_ignore_arguments();
    qoe_start_ranks(argc, argv, &ranks);
    qoe_protect_array("grid", grid, 2, shape, QOE_F64, QOE_ROW_MAJOR);
    qoe_part_of("grid", 2, (size_t[]){ROWS, COLUMNS}, offset, NULL);
    if (qoe_resume() == 1) {
        const double took = now() - start;
        struct rusage usage;
        getrusage(RUSAGE_SELF, &usage);
        need(grid[len - 1] - grid[0] == (double)(len - 1));
        if (ranks.rank == 0) {
            printf("%f %ld\n", took, usage.ru_maxrss - (long)(len * sizeof *grid / 1024));
        }
        leave();
    }
    need(strcmp(argv[1], "save") == 0 && qoe_safepoint() == QOE_GO);
    fill(grid, offset[0] * COLUMNS, len);
    for (int saved = 0; count > 1 && saved < 2; saved++) {
        change(grid, len);
        need(qoe_checkpoint() == 1);
    }
    while (count == 1 && is_told_to_save()) {
        change(grid, len);
        qoe_request_checkpoint();
        const double asked = now();
        need(qoe_safepoint() == QOE_GO);
        printf("%f\n", now() - asked);
    }
    leave();
}

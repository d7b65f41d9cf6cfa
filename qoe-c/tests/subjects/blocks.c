/* Ranks in a grid, each with a block of a field. The first argument says how the program ends or errs. */
#include <qoe_mpi.h>
#include <string.h>

#include "blows.h"

enum { ROWS = 700, COLUMNS = 901, STEPS = 200 };

static size_t bound(size_t whole, int index, int count) { return whole * (size_t)index / (size_t)count; }

static void save_step(const int64_t *step) {
    FILE *const file = fopen(qoe_file("step"), "w");
    fwrite(step, sizeof *step, 1, file);
    fclose(file);
}

static void load_step(int64_t *step) {
    FILE *const file = fopen(qoe_file("step"), "r");
    if (file == NULL || fread(step, sizeof *step, 1, file) != 1) {
        qoe_fail("there is no step");
    }
    if (file != NULL) {
        fclose(file);
    }
}

static uint64_t sum_of_all(const uint64_t *field, size_t count) {
    uint64_t sum = 0;
    for (size_t at = 0; at < count; at++) {
        sum += field[at] * field[at];
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

/* Says whether the work is done. */
static int solve(const char *how, int rank, int count, uint64_t *sum) {
    int grid[2] = {0, 0};
    MPI_Dims_create(count, 2, grid);
    const int place[2] = {rank / grid[1], rank % grid[1]};
    const size_t offset[2] = {bound(ROWS, place[0], grid[0]), bound(COLUMNS, place[1], grid[1])};
    const size_t shape[2] = {bound(ROWS, place[0] + 1, grid[0]) - offset[0],
                             bound(COLUMNS, place[1] + 1, grid[1]) - offset[1]};
    const int has_files = strcmp(how, "files") == 0;
    uint64_t *const field = calloc(shape[0] * shape[1], sizeof *field);
    int64_t step = 0;
    qoe_protect_array("field", field, 2, shape, QOE_U64, QOE_ROW_MAJOR);
    qoe_part_of("field", 2, (size_t[]){ROWS + (strcmp(how, "gap") == 0), COLUMNS}, offset, NULL);
    if (!has_files) {
        qoe_protect("step", &step, 1, QOE_I64);
        qoe_same_on_all_ranks("step");
        qoe_resume();
    } else if (qoe_resume_files() == 1) {
        load_step(&step);
    }
    for (; step < STEPS; step++) {
        if (rank == count - 1) {
            strike(step);
            qoe_protect("field", is_at("QOE_TEST_FAIL", step) ? NULL : field, shape[0] * shape[1], QOE_U64);
        }
        if (has_files && qoe_due()) {
            save_step(&step);
        }
        if (qoe_safepoint() != QOE_GO) {
            break;
        }
        for (size_t at = 0; step % 20 == 0 && at < shape[0] * shape[1]; at++) {
            field[at] = field[at] * 3 + (offset[0] + at / shape[1]) * COLUMNS + offset[1] + at % shape[1];
        }
    }
    *sum = step == STEPS ? sum_of_all(field, shape[0] * shape[1]) : 0;
    free(field);
    return step == STEPS;
}

int main(int argc, char **argv) {
    const char *const how = argc > 1 ? argv[1] : "";
    int rank = 0;
    int count = 0;
    uint64_t sum = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    qoe_start_mpi(argc, argv, MPI_COMM_WORLD);
    FILE *const result = rank == 0 ? qoe_output("result.txt") : NULL;
    const int is_done = solve(how, rank, count, &sum);
    if (strcmp(how, "finalize-first") == 0) {
        MPI_Finalize();
    }
    if (is_done && rank == 0) {
        fprintf(result, "%llu\n", (unsigned long long)sum);
    }
    const int status = qoe_finish();
    if (strcmp(how, "finalize-last") == 0) {
        MPI_Finalize();
    }
    return status;
}

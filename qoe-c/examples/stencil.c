/* Heat spreads from a hot edge through a plate, on all cores. The two buffers change places at each step.
 *
 *     stencil [SIZE [STEPS]]
 */
#include <qoe.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static void relax(size_t size, const double *grid, double *next) {
#pragma omp parallel for
    for (size_t row = 1; row < size - 1; row++) {
        for (size_t at = row * size + 1; at < (row + 1) * size - 1; at++) {
            next[at] = 0.25 * (grid[at - size] + grid[at - 1] + grid[at + 1] + grid[at + size]);
        }
    }
}

int main(int argc, char **argv) {
    const size_t size = argc > 1 ? strtoul(argv[1], NULL, 10) : 1000;
    const int64_t steps = argc > 2 ? strtoll(argv[2], NULL, 10) : 10000;
    double *const both = size >= 3 && size < 1000000 ? calloc(2 * size * size, sizeof *both) : NULL;
    if (both == NULL) {
        fputs("stencil: the size must be 3 or more, and fit in memory\n", stderr);
        return 2;
    }
    double *grid = both;
    double *next = both + size * size;
    for (size_t column = 0; column < size; column++) {
        grid[column] = next[column] = 100.0;
    }

    int64_t step = 0;
    qoe_start(argc, argv);
    qoe_protect("grid", grid, size * size, QOE_F64);
    qoe_protect("step", &step, 1, QOE_I64);
    qoe_resume(); /* If it fails, so does the first safe point. */
    qoe_set_total(steps);
    while (qoe_safepoint() == QOE_GO && step < steps) {
        relax(size, grid, next);
        double *const old = grid;
        grid = next;
        next = old;
        qoe_protect("grid", grid, size * size, QOE_F64);
        step++;
        qoe_progress(1);
    }

    double heat = 0.0;
    for (size_t at = 0; at < size * size; at++) {
        heat += grid[at];
    }
    printf("heat after %lld steps: %.17g\n", (long long)step, heat);
    free(both);
    return qoe_finish();
}

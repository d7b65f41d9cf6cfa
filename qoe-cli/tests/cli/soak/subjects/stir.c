/* Stirs 2 MiB of numbers, and writes a row at each step.
 *
 *     stir FILE STEPS
 */
#include <inttypes.h>
#include <qoe.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 1 << 18 };

int main(int argc, char **argv) {
    static int64_t cells[CELLS];
    int64_t step = 0;
    int64_t sum = 1;
    if (argc != 3) {
        return 2;
    }
    const int64_t steps = strtoll(argv[2], NULL, 10);

    qoe_start(argc, argv);
    qoe_protect("cells", cells, CELLS, QOE_I64);
    qoe_protect("step", &step, 1, QOE_I64);
    qoe_protect("sum", &sum, 1, QOE_I64);
    FILE *const rows = qoe_output(argv[1]);
    if (qoe_resume() < 0) {
        return qoe_finish();
    }
    qoe_set_total(steps);
    while (step < steps) {
        for (size_t at = 0; at < CELLS; at++) {
            sum = cells[at] = (cells[at] + 31 * sum + step) % 1000003;
        }
        fprintf(rows, "%" PRId64 " %" PRId64 "\n", step, sum);
        step++;
        qoe_progress(1);
        if (qoe_safepoint() != QOE_GO) {
            return qoe_finish();
        }
    }
    fclose(rows);
    printf("checksum: %" PRId64 "\n", sum);
    return qoe_finish();
}

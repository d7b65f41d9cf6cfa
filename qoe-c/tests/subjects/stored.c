/* A stop of this program after its third step has left tests/samples/job-v2. */
#include <qoe.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int64_t step = 0;
    double sums[2] = {0.0, 0.0};
    int product = 1;
    qoe_start(argc, argv);
    qoe_protect("step", &step, 1, QOE_I64);
    qoe_protect("sums", sums, 2, QOE_F64);
    FILE *rows = qoe_output("rows.txt");
    const int is_resumed = qoe_resume_files() == 1;
    if (is_resumed) {
        FILE *file = fopen(qoe_file("restart.bin"), "r");
        if (!file || fread(&product, sizeof product, 1, file) != 1) {
            qoe_fail("the restart file is unreadable");
        }
        if (file) {
            fclose(file);
        }
    }
    while (step < 6) {
        step++;
        sums[step % 2] += (double)step;
        product *= (int)step;
        fprintf(rows, "%d\n", product);
        if (step == 3) {
            raise(SIGTERM);
        }
        if (qoe_due()) {
            FILE *file = fopen(qoe_file("restart.bin"), "w");
            if (!file || fwrite(&product, sizeof product, 1, file) != 1) {
                qoe_abandon_save("it is not whole");
            }
            if (file) {
                fclose(file);
            }
        }
        if (qoe_safepoint() != QOE_GO) {
            return qoe_finish();
        }
    }
    fclose(rows);
    printf("%g %g %d\n", sums[0], sums[1], product);
    return qoe_finish();
}

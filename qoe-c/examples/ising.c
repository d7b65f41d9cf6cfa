/* Samples the Ising model on a torus with one of GSL's generators, and writes a row for each sweep.
 *
 *     ising [TEMPERATURE [SWEEPS]]      GSL_RNG_TYPE and GSL_RNG_SEED choose the generator.
 */
#include <gsl/gsl_rng.h>
#include <math.h>
#include <qoe.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 64 };

static int8_t spins[SIDE][SIDE];

static void sweep(gsl_rng *generator, double temperature) {
    for (int tried = 0; tried < SIDE * SIDE; tried++) {
        const unsigned long row = gsl_rng_uniform_int(generator, SIDE);
        const unsigned long column = gsl_rng_uniform_int(generator, SIDE);
        const int around = spins[(row + 1) % SIDE][column] + spins[(row + SIDE - 1) % SIDE][column] +
                           spins[row][(column + 1) % SIDE] + spins[row][(column + SIDE - 1) % SIDE];
        if (gsl_rng_uniform(generator) < exp(-2.0 * spins[row][column] * around / temperature)) {
            spins[row][column] = (int8_t)-spins[row][column];
        }
    }
}

static double magnetisation(void) {
    int sum = 0;
    for (int at = 0; at < SIDE * SIDE; at++) {
        sum += spins[at / SIDE][at % SIDE];
    }
    return (double)sum / (SIDE * SIDE);
}

static void sample(gsl_rng *generator, double temperature, int64_t sweeps) {
    int64_t done = 0;
    double sum = 0.0;
    for (int at = 0; at < SIDE * SIDE; at++) {
        spins[at / SIDE][at % SIDE] = 1;
    }
    qoe_protect_array("spins", spins, 2, (size_t[]){SIDE, SIDE}, QOE_I8, QOE_ROW_MAJOR);
    qoe_protect("generator", gsl_rng_state(generator), gsl_rng_size(generator), QOE_BYTES);
    qoe_protect("done", &done, 1, QOE_I64);
    qoe_protect("sum", &sum, 1, QOE_F64);

    FILE *const rows = qoe_output("magnetisation.csv");
    fputs("sweep,magnetisation\n", rows); /* A resumed run leaves out all that comes before qoe_resume. */
    qoe_resume();
    qoe_set_total(sweeps);
    while (qoe_safepoint() == QOE_GO && done < sweeps) {
        sweep(generator, temperature);
        const double now = magnetisation();
        sum += fabs(now);
        fprintf(rows, "%lld,%.6f\n", (long long)++done, now);
        qoe_progress(1);
    }
    fclose(rows);
    if (done == sweeps) {
        printf("mean magnetisation: %.17g\n", sum / (double)sweeps);
    }
}

int main(int argc, char **argv) {
    gsl_rng *const generator = gsl_rng_alloc(gsl_rng_env_setup());
    /* GSL reads its variables where qoe cannot see it. */
    char seed[32];
    snprintf(seed, sizeof seed, "%lu", gsl_rng_default_seed);
    qoe_parameter("generator", gsl_rng_name(generator));
    qoe_parameter("seed", seed);

    qoe_start(argc, argv);
    sample(generator, argc > 1 ? strtod(argv[1], NULL) : 2.3, argc > 2 ? strtoll(argv[2], NULL, 10) : 100000);
    gsl_rng_free(generator);
    return qoe_finish();
}

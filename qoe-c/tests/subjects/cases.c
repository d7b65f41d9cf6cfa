/* Small programs, some right and some not. The first argument names one. */
#include <complex.h>
#include <qoe.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "blows.h"

enum { STEPS = 40, LARGE = 300000 };

static int64_t step;
static double sum;

static void protect(void) {
    qoe_protect("step", &step, 1, QOE_I64);
    qoe_protect("sum", &sum, 1, QOE_F64);
}

/* Takes a step, unless the work is done or the program must end. */
static int goes_on(double term) {
    strike(step);
    if (qoe_safepoint() != QOE_GO || step == STEPS) {
        return 0;
    }
    sum += term * (double)++step;
    qoe_progress(1);
    return 1;
}

static void add_up(double term) {
    protect();
    printf("resumed: %d\n", qoe_resume());
    while (goes_on(term)) {
    }
    printf("%g\n", sum);
}

static double number_in(FILE *file) {
    char line[100] = "";
    return file != NULL && fgets(line, sizeof line, file) != NULL ? strtod(line, NULL) : -1;
}

static void plain(void) { add_up(1); }

static void from_file(void) {
    FILE *const file = fopen("term.txt", "r");
    add_up(number_in(file));
    if (file != NULL) {
        fclose(file);
    }
}

static void from_input(void) { add_up(number_in(stdin)); }

static void from_variable(void) {
    const char *const text = getenv("FACTOR");
    add_up(text != NULL ? strtod(text, NULL) : 1);
}

static void write_rows(FILE *early, FILE *late) {
    fputs("before the resume\n", early);
    protect();
    qoe_resume();
    fputs("step,sum\n", late);
    while (goes_on(1)) {
        fprintf(early, "%g\n", sum);
        fprintf(late, "%lld,%g\n", (long long)step, sum);
    }
}

static void rows(void) {
    static char buffer[1 << 16];
    FILE *const early = qoe_output("early.txt");
    FILE *const late = qoe_output("late.txt");
    setvbuf(early, buffer, _IOFBF, sizeof buffer);
    write_rows(early, late);
    qoe_finish();
    fputs("after the end\n", late);
}

static void appended(void) {
    FILE *const begun = fopen("late.txt", "w");
    fclose(begun);
    FILE *const early = fopen("early.txt", "a");
    FILE *const late = fopen("late.txt", "a");
    fputs("before the resume\n", early);
    fputs("step,sum\n", late);
    protect();
    qoe_resume();
    while (goes_on(1)) {
        fprintf(early, "%g\n", sum);
        fflush(early);
        fprintf(late, "%lld,%g\n", (long long)step, sum);
    }
    fclose(early);
    fclose(late);
}

static void large_rows(void) {
    static double large[LARGE];
    for (int at = 0; at < LARGE; at++) {
        large[at] = at;
    }
    qoe_protect("large", large, LARGE, QOE_F64);
    write_rows(qoe_output("early.txt"), stdout);
    printf("%g\n", sum);
}

static void forking(void) {
    FILE *const rows = qoe_output("early.txt");
    fputs("before the resume\n", rows);
    protect();
    qoe_resume();
    while (goes_on(1)) {
        fprintf(rows, "%g\n", sum);
        int status = 0;
        if (fork() == 0) {
            exit(qoe_safepoint() + qoe_finish());
        } else if (wait(&status) < 0 || status != 0) {
            qoe_fail("the child has failed");
        }
    }
}

/* Has two buffers, of which QOE_TEST_PROTECT says what it protects. */
static void swapping(void) {
    static double buffers[2][100];
    const char *const setting = getenv("QOE_TEST_PROTECT");
    const char *const how = setting != NULL ? setting : "";
    qoe_protect("even", buffers[0], strcmp(how, "whole") == 0 ? 200 : 100, QOE_F64);
    qoe_protect("odd", buffers[1], strcmp(how, "both") == 0 ? 100 : 0, QOE_F64);
    protect();
    qoe_resume();
    while (goes_on(1)) {
        buffers[step % 2][7] = buffers[1 - step % 2][7] + 1;
        if (strcmp(how, "again") == 0) {
            qoe_protect("even", buffers[step % 2], 100, QOE_F64);
        }
    }
    printf("%g\n", buffers[0][7]);
}

static void own_rows(void) { write_rows(fopen("early.txt", "w"), stdout); }

static void own_result(void) {
    FILE *const result = fopen("result.txt", "w");
    add_up(1);
    if (step == STEPS) {
        fprintf(result, "%g\n", sum);
    }
    fclose(result);
}

/* A region that moves and grows at each step, beside ones of other types. */
static void growing(void) {
    static double complex waves[2][3];
    size_t count = qoe_saved_count("list", LARGE);
    double *list = calloc(count, sizeof *list);
    qoe_protect("list", list, count, QOE_F64);
    qoe_protect_array("waves", waves, 2, (size_t[]){2, 3}, QOE_COMPLEX_F64, QOE_ROW_MAJOR);
    protect();
    qoe_resume();
    while (goes_on(1)) {
        double *const longer = calloc(count + 1, sizeof *longer);
        for (size_t at = 0; at < count; at++) {
            longer[at + 1] = list[at] + 1;
        }
        free(list);
        list = longer;
        qoe_protect("list", list, ++count, QOE_F64);
        waves[1][step % 3] += I;
    }
    printf("%zu %g %g\n", count, list[count - 1], cimag(waves[1][1]));
    free(list);
}

static void changed(void) {
    int32_t narrow = 7;
    qoe_protect("step", &step, 1, QOE_I64);
    qoe_protect("sum", &narrow, 1, QOE_I32);
    const int resumed = qoe_resume();
    printf("%d %lld %d\n", resumed, (long long)step, narrow);
}

static void copy(const char *path, const char *mode, void *value, size_t size) {
    FILE *const file = fopen(path, mode);
    if (file == NULL || (*mode == 'r' ? fread(value, size, 1, file) : fwrite(value, size, 1, file)) != 1) {
        qoe_fail(path);
    }
    if (file != NULL && !is_at("QOE_TEST_LEAVE_OPEN", step)) {
        fclose(file);
    }
}

static void copy_state(const char *mode) {
    static int64_t large[LARGE];
    large[LARGE - 1] = step;
    copy(qoe_file("step"), mode, large, sizeof large);
    copy(qoe_file("more/sum"), mode, &sum, sizeof sum);
    step = large[LARGE - 1];
}

static void files(void) {
    if (qoe_resume_files() == 1) {
        copy_state("r");
    }
    do {
        strike(step);
        if (is_at("QOE_TEST_REQUEST", step)) {
            qoe_request_checkpoint();
        }
        if (qoe_due()) {
            mkdir(qoe_file("more"), S_IRWXU);
            copy_state("w");
            if (is_at("QOE_TEST_ABANDON", step)) {
                qoe_abandon_save("the tape is full");
            }
        }
        if (qoe_safepoint() != QOE_GO) {
            return;
        }
        sum += (double)++step;
    } while (step < STEPS);
    printf("%g\n", sum);
}

static void resources(void) {
    const qoe_domain *const seats = qoe_declare_domain("seats", 3);
    qoe_grant *const two = qoe_consume(seats, 2);
    qoe_grant *const third = qoe_consume(seats, 1);
    qoe_release(two);
    qoe_grant *const again = qoe_consume(seats, 1);
    printf("%d %d %d %d\n", two != NULL, third != NULL, again != NULL, qoe_workers(64));
    qoe_release(third);
    qoe_release(again);
}

/* Leaves its loop for QOE_GO. With a variable, it takes rows of their own for one array. */
static void careless(void) {
    enum { SIDE = 40 };
    static double *rows[SIDE];
    for (int row = 0; row < SIDE; row++) {
        rows[row] = calloc(SIDE, sizeof **rows);
    }
    qoe_protect("grid", rows[0], getenv("QOE_TEST_WHOLE") != NULL ? SIDE * SIDE : SIDE, QOE_F64);
    qoe_resume();
    while (qoe_safepoint() > 0) {
        rows[0][0]++;
    }
}

static void misuse(const char *how) {
    void *const page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    protect();
    qoe_protect("page", page, 1, QOE_BYTES);
    qoe_protect(strcmp(how, "no-name") == 0 ? NULL : "empty", NULL, strcmp(how, "null") == 0, QOE_U8);
    qoe_protect("empty", NULL, 0, strcmp(how, "type") == 0 ? (qoe_type)0 : QOE_U8);
    if (strcmp(how, "twice") == 0) {
        qoe_start(0, NULL);
    } else if (strcmp(how, "late-input") == 0) {
        qoe_input("term.txt");
    } else if (strcmp(how, "overlap") == 0) {
        qoe_protect("again", &sum, 1, QOE_F64);
    } else if (strcmp(how, "output") == 0) {
        fputs("lost\n", qoe_output("no/such/folder"));
    }
    if (strcmp(how, "no-due") == 0) {
        qoe_resume_files();
    } else if (strcmp(how, "no-resume") != 0) {
        qoe_resume();
    }
    if (strcmp(how, "late-region") == 0) {
        qoe_protect("late", &step, 0, QOE_I64);
    } else if (strcmp(how, "freed") == 0) {
        /* No later mapping can take so low an address. */
        qoe_protect("page", (char *)0 + 1, 1, QOE_BYTES);
        qoe_request_checkpoint();
    }
    const int passed = qoe_safepoint();
    printf("%d %d\n", passed, qoe_error() != NULL);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"plain", plain},
                 {"from-file", from_file},
                 {"from-input", from_input},
                 {"from-variable", from_variable},
                 {"rows", rows},
                 {"own-rows", own_rows},
                 {"appended", appended},
                 {"own-result", own_result},
                 {"careless", careless},
                 {"growing", growing},
                 {"large-rows", large_rows},
                 {"forking", forking},
                 {"swapping", swapping},
                 {"files", files},
                 {"resources", resources}};
    if (argc < 2) {
        return 2;
    }
    qoe_ignore_option("--ending");
    if (strcmp(argv[1], "no-start") != 0) {
        qoe_start(argc, argv);
    }
    void (*run)(void) = NULL;
    for (size_t at = 0; at < sizeof cases / sizeof *cases; at++) {
        run = strcmp(argv[1], cases[at].name) == 0 ? cases[at].run : run;
    }
    if (getenv("QOE_TEST_CHANGED") != NULL) {
        changed();
    } else if (run != NULL) {
        run();
    } else {
        misuse(argv[1]);
    }
    const char *const ending = argc > 3 ? argv[3] : "";
    const int status = strcmp(ending, "no-finish") == 0 ? 0 : qoe_finish();
    return strcmp(ending, "ignored") == 0 ? 0 : status;
}

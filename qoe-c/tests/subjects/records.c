/* Adds up the numbers in a file, one in each step. The arguments are how it resumes, and the file. */
#include <qoe.h>
#include <string.h>

#include "blows.h"

enum { WIDTH = 4 };

int main(int argc, char **argv) {
    int64_t step = 0;
    int64_t sum = 0;
    char line[100];
    if (argc != 3) {
        return 2;
    }
    qoe_start(argc, argv);
    qoe_protect("step", &step, 1, QOE_I64);
    qoe_protect("sum", &sum, 1, QOE_I64);
    qoe_resume();
    const char *const how = getenv("QOE_TEST_SKIP") != NULL ? "skips" : argv[1];
    FILE *const file = strcmp(argv[2], "-") == 0 ? stdin : fopen(argv[2], "r");
    int64_t lines = 0;
    while (strcmp(how, "skips") == 0 && lines < step && fgets(line, sizeof line, file) != NULL) {
        lines++;
    }
    const int pauses_first = strcmp(how, "seeks") == 0 || strcmp(how, "skips-late") == 0;
    while (!pauses_first || qoe_safepoint() == QOE_GO) {
        if (strcmp(how, "seeks") == 0) {
            fseek(file, (long)step * WIDTH, SEEK_SET);
        }
        if (fgets(line, sizeof line, file) == NULL) {
            break;
        }
        if (strcmp(how, "skips-late") != 0 || ++lines > step) {
            sum += strtol(line, NULL, 10);
            strike(++step);
        }
        if (!pauses_first && qoe_safepoint() != QOE_GO) {
            break;
        }
    }
    printf("%lld\n", (long long)sum);
    fclose(file);
    return qoe_finish();
}

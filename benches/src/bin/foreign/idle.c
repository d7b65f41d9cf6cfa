/* Prints the nanoseconds of one call into a shared library: of qoe_safepoint, or with an argument of `empty`.
 */
#include <qoe.h>

#include "clock.h"

int empty(void);

enum { CALLS = 100000000 };

/* Both loops start at a cache line, so that neither gains from where it lies. */
#define TIME(name, call)                                                                                     \
    __attribute__((noinline, aligned(64))) static double name(void) {                                        \
        const double start = now();                                                                          \
        for (int calls = 0; calls < CALLS && (call) == 0; calls++) {                                         \
        }                                                                                                    \
        return (now() - start) * 1e9 / CALLS;                                                                \
    }

TIME(time_safepoints, qoe_safepoint())
TIME(time_empty_calls, empty())

int main(int argc, char **argv) {
    qoe_start(argc, argv);
    qoe_resume();
    qoe_safepoint();
    printf("%f\n", argc > 1 ? time_empty_calls() : time_safepoints());
    return qoe_finish();
}

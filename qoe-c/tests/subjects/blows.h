/* What a test does to its subject. Each variable QOE_TEST_... names a step. */
#ifndef BLOWS_H
#define BLOWS_H

#include <qoe.h>
#include <signal.h>
#include <stdlib.h>

static inline int is_at(const char *variable, int64_t step) {
    const char *const text = getenv(variable);
    return text != NULL && strtoll(text, NULL, 10) == step;
}

/* Comes just before a safe point. */
static inline void strike(int64_t step) {
    if (is_at("QOE_TEST_SAVE", step)) {
        qoe_checkpoint();
    }
    if (is_at("QOE_TEST_STOP", step)) {
        raise(SIGTERM);
    }
    if (is_at("QOE_TEST_KILL", step)) {
        raise(SIGKILL);
    }
}

#endif

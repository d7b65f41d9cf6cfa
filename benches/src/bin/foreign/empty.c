/* A shared library whose one function does nothing. */
int empty(void);

int empty(void) { return 0; }

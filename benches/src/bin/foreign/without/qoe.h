/* Stands in for the header, and takes every call of qoe's out of the stencil. */
#define QOE_GO 0
#define qoe_start(...) (void)0
#define qoe_protect(...) (void)0
#define qoe_resume() (void)0
#define qoe_set_total(...) (void)0
#define qoe_progress(...) (void)0
#define qoe_safepoint() 0
#define qoe_finish() 0

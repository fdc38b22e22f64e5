/* A minimal test harness for C and C++. */

#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>

static int passed_count, failed_count;

#define CHECK(condition) \
    ((condition) ? (void)passed_count++ \
                 : (void)(failed_count++, printf("%s:%d: failed: %s\n", __FILE__, __LINE__, #condition)))

/* Returns the exit status of the test program. */
static int print_summary(void) {
    printf("%d passed, %d failed\n", passed_count, failed_count);
    return failed_count != 0;
}

#endif

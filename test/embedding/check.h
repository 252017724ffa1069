/* What the tests in C share. */
#ifndef KERNSMITH_TEST_CHECK_H
#define KERNSMITH_TEST_CHECK_H

#include <stdio.h>
#include <string.h>

#include <kernsmith/kernsmith.h>

static int passed, failed;

static inline void check(int holds, const char* what, int line) {
  ++*(holds ? &passed : &failed);
  if (!holds) printf("FAILED at line %d: %s\n  last error: %s\n", line, what, kernsmith_error_message());
}

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == KERNSMITH_OK)
#define FAILS(call, status, text) CHECK((call) == (status) && strstr(kernsmith_error_message(), text) != NULL)

/* Gives the exit status. */
static inline int report(void) {
  printf("%d passed, %d failed\n", passed, failed);
  return failed != 0;
}

#endif

// A management library that crashes, as that of a broken driver does.

#include <signal.h>

int nvmlInit_v2(void) { return raise(SIGSEGV); }

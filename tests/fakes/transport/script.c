#include "script.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { most_words = 8 };

int scripted_result(const char* call) {
  static int failures[most_words];
  if (getenv("FAKE_TRACE") != NULL) dprintf(1, "called %s\n", call);
  const char* script = getenv("FAKE_FAILURES");
  for (int word = 0; script != NULL && word < most_words; ++word) {
    char name[32];
    int code = 0;
    int times = 0;
    int length = 0;
    if (sscanf(script, " %31[^:]:%d:%d%n", name, &code, &times, &length) != 3) break;
    if (strcmp(name, call) == 0 && (times < 0 || failures[word]++ < times)) return code;
    script += length;
  }
  return 0;
}

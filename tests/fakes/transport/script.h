#pragma once

/// What this call is to return. $FAKE_FAILURES holds words `CALL:CODE:TIMES`, where -1 times means always.
/// With $FAKE_TRACE, each call is also printed as `called CALL`.
int scripted_result(const char* call);

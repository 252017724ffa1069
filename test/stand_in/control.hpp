#pragma once

/// What a test can ask of the stand-in driver, beyond CUDA's own calls. docs/cuda.md lists its environment variables.
extern "C" {

/// Lets `skip` calls of that name pass, such as "cuMemAlloc", and makes the next one return `status`. A null name
/// counts every call. A call that frees or waits still does so, as when it reports an earlier failure.
void stand_in_fail(const char* call, int skip, int status);
/// Takes back the request, and names the call that failed by it, or gives null.
const char* stand_in_stop_failing();

/// Allocations, streams, events, modules, link states, retained contexts, and contexts that this thread has pushed.
int stand_in_live_objects();
/// How often a caller has broken a rule since the last time this was asked. Each is also printed.
int stand_in_take_violations();
/// The names of the latest calls since the last time this was asked, each followed by a space.
const char* stand_in_take_calls();
}

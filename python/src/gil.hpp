#pragma once

#include <nanobind/nanobind.h>

/// Every call into the library that gives up the GIL does so here, so that `fork` and the interpreter's end are safe.
namespace kernsmith::python {

/// Releases the GIL while it lives.
class WithoutGil {
 public:
  WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* thread_;
};

/// Takes it back for a while, within a WithoutGil, where the library holds no lock.
class WithGilAgain {
 public:
  WithGilAgain();
  WithGilAgain(const WithGilAgain&) = delete;
  WithGilAgain& operator=(const WithGilAgain&) = delete;
  ~WithGilAgain();

 private:
  PyGILState_STATE state_;
};

/// Makes `os.fork` wait until no thread is in the library, since the child would inherit its locks, held for ever.
void make_forks_wait();

}  // namespace kernsmith::python

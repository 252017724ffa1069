#pragma once

#include <string>
#include <vector>

#include "arrays.hpp"

namespace kernsmith::python {

/// A Python or NumPy number. Throws ArgumentError.
Scalar scalar_from(nb::handle value);

/// Adds the class `Ops`, which kernsmith/ops.py wraps.
void bind_ops(nb::module_& core);

/// A compiled kernel, as Python calls it.
class Callable {
 public:
  Callable(const Module& module, const std::string& name, const std::string& device, bool unchecked);

  /// `named` may be null. The GIL is held, and is released while the device works.
  nb::object call(std::span<PyObject* const> positional, PyObject* named);

  const Module module;
  const Device device;
  const bool unchecked;
  const CompiledKernel compiled;

 private:
  class Call;

  /// The last array that a parameter was given. Calls mostly repeat it, and need not wrap it again.
  struct Recent {
    NumpyMatcher matcher;
    Buffer buffer;
  };

  const bool runs_on_host_;
  std::vector<std::size_t> inputs_;   // The parameters that are not `out`.
  std::vector<std::size_t> outputs_;  // The others.
  std::vector<Recent> recent_;
};

}  // namespace kernsmith::python

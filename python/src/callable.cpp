#include "callable.hpp"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <list>
#include <memory_resource>

#include <nanobind/stl/string.h>

#include "ctrl_c.hpp"
#include "gil.hpp"

namespace kernsmith::python {
namespace {

[[noreturn]] void refuse_as_number(nb::handle value) {
  PyErr_Clear();
  throw ArgumentError(std::string("it is a ") + Py_TYPE(value.ptr())->tp_name + ", not a number of up to 64 bits");
}

/// Python's floats are f64 and most parameters are f32. The runtime would round one in software, which is slow, so as
/// not to depend on the thread's floating-point mode. Where that mode cannot matter, the processor does it.
Scalar narrowed(Scalar value, Type wanted) {
  if (value.type() != Type::F64 || wanted != Type::F32 || std::fegetround() != FE_TONEAREST) return value;
  const auto narrow = static_cast<float>(value.as<double>());
  return std::isnormal(narrow) ? Scalar(narrow) : value;
}

Dim3 grid_from(nb::handle value) {
  const bool is_sequence = nb::isinstance<nb::tuple>(value) || nb::isinstance<nb::list>(value);
  const nb::tuple counts = is_sequence ? nb::tuple(value) : nb::make_tuple(value);
  Dim3 grid{1, 1, 1};
  bool is_sound = !counts.empty() && counts.size() <= grid.size();
  for (std::size_t axis = 0; is_sound && axis < counts.size(); ++axis) {
    is_sound = PyIndex_Check(counts[axis].ptr()) != 0 && nb::try_cast(counts[axis], grid[axis]);
  }
  if (!is_sound) throw ArgumentError("grid takes one to three whole numbers of blocks");
  return grid;
}

/// The addresses from an array's lowest byte to just past its highest.
std::pair<std::intptr_t, std::intptr_t> extent_of(const Layout& layout) {
  const auto width = static_cast<std::intptr_t>(size_of(layout.type));
  std::intptr_t low = reinterpret_cast<std::intptr_t>(layout.data), high = low + width;
  for (std::size_t axis = 0; axis < layout.rank; ++axis) {
    (layout.strides[axis] < 0 ? low : high) += (layout.shape[axis] - 1) * layout.strides[axis] * width;
  }
  return {low, high};
}

}  // namespace

Scalar scalar_from(nb::handle value) {
  PyObject* object = value.ptr();
  if (PyFloat_Check(object)) return PyFloat_AS_DOUBLE(object);
  if (PyBool_Check(object)) return object == Py_True;
  if (PyLong_Check(object)) {
    int overflow = 0;
    const long long narrow = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow == 0) return narrow;
    const unsigned long long wide = PyLong_AsUnsignedLongLong(object);
    if (PyErr_Occurred() != nullptr) refuse_as_number(value);
    return wide;
  }
  // NumPy's scalars, and arrays with no axes.
  if (nb::hasattr(value, "item") && nb::getattr(value, "ndim", nb::none()).equal(nb::int_(0))) {
    const nb::object item = value.attr("item")();
    if (!nb::hasattr(item, "item")) return scalar_from(item);
  }
  refuse_as_number(value);
}

/// One call's arguments. It lives on the stack, with room for the usual few, so a warm call allocates nothing.
class Callable::Call {
 public:
  explicit Call(Callable& callable) : callable_(callable), parameters_(callable.compiled.kernel().parameters()) {
    objects_.resize(parameters_.size());
    arguments_.reserve(parameters_.size());
  }

  void take_positional(std::span<PyObject* const> given) {
    if (given.size() == parameters_.size()) {
      std::ranges::copy(given, objects_.begin());
    } else if (given.size() <= callable_.inputs_.size()) {
      for (std::size_t i = 0; i < given.size(); ++i) objects_[callable_.inputs_[i]] = given[i];
    } else {
      throw ArgumentError("kernel '" + callable_.compiled.kernel().name() + "' takes " +
                          std::to_string(parameters_.size()) + " arguments, or " +
                          std::to_string(callable_.inputs_.size()) + " without its out buffers, not " +
                          std::to_string(given.size()));
    }
  }

  void take_named(const nb::dict& given) {
    for (const auto [key, value] : given) {
      const auto name = nb::cast<std::string>(key);
      const auto parameter = std::ranges::find(parameters_, name, &Parameter::name);
      if (parameter != parameters_.end()) {
        PyObject*& object = objects_[parameter - parameters_.begin()];
        if (object != nullptr) throw ArgumentError("'" + name + "' is given twice");
        object = value.ptr();
      } else if (name == "grid") {
        if (!value.is_none()) grid_ = grid_from(value);
      } else {
        // A size. If it is none, `complete` says so, whatever the value is.
        const bool is_size = std::ranges::count(callable_.compiled.kernel().sizes(), name, &BoundSize::name) != 0;
        named_.emplace_back(name, is_size ? naming(name, [&] { return scalar_from(value); }) : Scalar());
      }
    }
  }

  nb::object run() {
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (objects_[i] != nullptr) naming(parameters_[i].name, [&] { add_argument(i); });
    }
    const bool is_whole = named_.empty() && arguments_.size() == parameters_.size();
    if (!is_whole) name_arguments();
    watch_for_ctrl_c();
    {
      const WithoutGil released;
      if (!is_whole) completed_ = callable_.compiled.complete(named_);
      if (has_cuda_tensor_) wait_for_default_cuda_stream(callable_.device);
      for (const Staged& array : staged_) copy(array.on_host, array.on_device);
      callable_.compiled.run(is_whole ? std::span(arguments_) : completed_, grid_);
      for (const Staged& array : staged_) {
        if (array.is_written) copy(array.on_device, array.on_host);
      }
    }
    return results();
  }

 private:
  /// An array of the host's, for a device that has its own memory.
  struct Staged {
    Layout layout;
    Buffer on_host;
    Buffer on_device;
    bool is_written;
  };

  template <class Convert>
  static auto naming(const std::string& name, const Convert& convert) -> decltype(convert()) {
    try {
      return convert();
    } catch (const ArgumentError& error) {
      throw ArgumentError("the value of '" + name + "': " + error.what());
    }
  }

  void add_argument(std::size_t index) {
    if (parameters_[index].access) {
      arguments_.emplace_back(buffer_from(index));
    } else {
      arguments_.emplace_back(narrowed(scalar_from(objects_[index]), parameters_[index].type));
    }
  }

  /// Moves those that were given to `named_`, for the runtime to complete.
  void name_arguments() {
    named_.reserve(named_.size() + arguments_.size());
    auto next = arguments_.begin();
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (objects_[i] != nullptr) named_.emplace_back(parameters_[i].name, std::move(*next++));
    }
  }

  Buffer buffer_from(std::size_t index) {
    const nb::handle object = objects_[index];
    HostArrays& arrays = callable_.host_arrays_[index];
    if (arrays.reader.read(object, read_)) return rewrap(arrays, read_);
    if (PyObject_CheckBuffer(object.ptr()) == 0 && nb::isinstance<Buffer>(object)) {
      keeps_results_on_device_ = true;
      return nb::cast<Buffer>(object);
    }
    const Layout& layout = borrowed_.emplace_back(object).layout();
    if (layout.cuda_device >= 0) {
      has_cuda_tensor_ = keeps_results_on_device_ = true;
      return layout.wrap(callable_.device);
    }
    if (!callable_.runs_on_host_) return stage(layout, parameters_[index].access != Access::In);
    arrays.reader.learn(object, layout.type);
    return rewrap(arrays, layout);
  }

  Buffer rewrap(HostArrays& arrays, const Layout& layout) const {
    return arrays.rewrapper.wrap(callable_.device, layout.data, layout.type, {layout.shape.data(), layout.rank},
                                 {layout.strides.data(), layout.rank}, layout.read_only);
  }

  Buffer stage(const Layout& layout, bool is_written) {
    if (is_written && layout.read_only) throw ArgumentError("it is read-only, but the kernel writes it");
    const auto [low, high] = extent_of(layout);
    for (Staged& other : staged_) {
      if (other.layout == layout) {
        other.is_written |= is_written;
        return other.on_device;
      }
      const auto [other_low, other_high] = extent_of(other.layout);
      if ((is_written || other.is_written) && low < other_high && other_low < high) {
        throw ArgumentError("it shares memory with another argument, and a copy on the device would not; pass a copy");
      }
    }
    const Buffer on_host = layout.wrap(host_device());
    staged_.push_back({layout, on_host, callable_.device.allocate(on_host.type(), on_host.shape()), is_written});
    return staged_.back().on_device;
  }

  [[nodiscard]] nb::object result(std::size_t index) const {
    if (objects_[index] != nullptr) return nb::borrow(objects_[index]);
    const Buffer& made = completed_[index].buffer();
    return keeps_results_on_device_ ? nb::cast(made) : to_numpy(made);
  }

  [[nodiscard]] nb::object results() const {
    const std::vector<std::size_t>& outputs = callable_.outputs_;
    if (outputs.size() <= 1) return outputs.empty() ? nb::none() : result(outputs.front());
    nb::list all;
    for (const std::size_t index : outputs) all.append(result(index));
    return nb::tuple(all);
  }

  Callable& callable_;
  const std::vector<Parameter>& parameters_;
  std::array<std::byte, 4096> room_;
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
  std::pmr::vector<PyObject*> objects_{&memory_};
  std::pmr::list<BorrowedArray> borrowed_{&memory_};
  std::pmr::vector<Argument> arguments_{&memory_};
  Layout read_;
  NamedArguments named_;
  std::vector<Argument> completed_;  // From `named_`.
  std::vector<Staged> staged_;
  std::optional<Dim3> grid_;
  bool has_cuda_tensor_ = false;
  bool keeps_results_on_device_ = false;
};

Callable::Callable(const Module& module, const std::string& name, const std::string& device_id, CompileOptions options)
    : module(module),
      device(Device::open(device_id)),
      options(std::move(options)),
      compiled(device.compile(module, name, this->options)),
      runs_on_host_(device.info().backend == "cpu" || device.info().backend == "ref"),
      host_arrays_(compiled.kernel().parameters().size()) {
  device.set_print_handler(write_to_stdout);
  const std::vector<Parameter>& parameters = compiled.kernel().parameters();
  for (std::size_t i = 0; i < parameters.size(); ++i)
    (parameters[i].access == Access::Out ? outputs_ : inputs_).push_back(i);
}

nb::object Callable::call(std::span<PyObject* const> positional, PyObject* named) {
  Call call(*this);
  call.take_positional(positional);
  if (named != nullptr) call.take_named(nb::borrow<nb::dict>(named));
  return call.run();
}

}  // namespace kernsmith::python

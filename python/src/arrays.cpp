#include "arrays.hpp"

#include <algorithm>
#include <cstring>
#include <string>

#ifdef KERNSMITH_WITH_CUDA
#include <kernsmith/cuda.hpp>
#endif

namespace kernsmith::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr Code code_of(Type type) {
  if (type == Type::Bool) return Code::Bool;
  if (type == Type::BF16) return Code::Bfloat;
  if (is_float(type)) return Code::Float;
  return is_signed_integer(type) ? Code::Int : Code::UInt;
}

Type type_with(Code code, std::size_t bytes) {
  for (int i = 0; i <= static_cast<int>(Type::F64); ++i) {
    const auto type = static_cast<Type>(i);
    if (code_of(type) == code && size_of(type) == bytes) return type;
  }
  throw ArgumentError("its elements are not bool, integers or floats of up to 64 bits");
}

/// From a format of Python's `struct` module.
Code code_of_format(const char* format) {
  if (*format == '>' || *format == '!') throw ArgumentError("it is big-endian; convert it with astype");
  if (*format == '<' || *format == '=' || *format == '@') ++format;
  switch (format[0] != '\0' && format[1] == '\0' ? format[0] : 0) {
    case '?': return Code::Bool;
    case 'e':
    case 'f':
    case 'd': return Code::Float;
    case 'b':
    case 'h':
    case 'i':
    case 'l':
    case 'q': return Code::Int;
    case 'B':
    case 'H':
    case 'I':
    case 'L':
    case 'Q': return Code::UInt;
    default: return Code::Complex;
  }
}

/// The start of NumPy's PyArrayObject, which is part of its ABI in versions 1 and 2.
struct NumpyArray {
  PyObject head;
  void* data;
  int rank;
  const std::int64_t* shape;
  const std::int64_t* byte_strides;
  PyObject* base;
  PyObject* dtype;
  int flags;
};

constexpr int numpy_writeable = 0x400;

const NumpyArray& as_numpy(nb::handle object) { return *reinterpret_cast<const NumpyArray*>(object.ptr()); }

/// Keeps the buffer alive.
nb::capsule owner_of(const Buffer& buffer) {
  return {new Buffer(buffer), [](void* held) noexcept { delete static_cast<Buffer*>(held); }};
}

/// A contiguous buffer as an object with DLPack's methods.
nb::object exported(const Buffer& buffer, void* data, int device_type, int device_number) {
  const std::vector<std::size_t> shape(buffer.shape().begin(), buffer.shape().end());
  const nb::dlpack::dtype dtype{static_cast<std::uint8_t>(code_of(buffer.type())),
                                static_cast<std::uint8_t>(8 * size_of(buffer.type())), 1};
  return nb::ndarray<nb::array_api>(data, shape.size(), shape.data(), owner_of(buffer), nullptr, dtype, device_type,
                                    device_number)
      .cast();
}

/// NumPy's C API, from the table that its headers would use; the places are the same in versions 1 and 2. It makes an
/// array in a quarter of the time that going through Python's buffer protocol takes.
class NumpyApi {
 public:
  static NumpyApi get() {
    // Not a static's initialiser, whose lock would be held while the import lets another thread have the GIL.
    static void** table = nullptr;
    if (table == nullptr) {
      const nb::object numpy = nb::module_::import_("numpy");
      const bool is_first = nb::str(numpy.attr("__version__")).attr("startswith")("1.").is(Py_True);
      const char* core = is_first ? "numpy.core.multiarray" : "numpy._core.multiarray";
      table = static_cast<void**>(nb::cast<nb::capsule>(nb::module_::import_(core).attr("_ARRAY_API")).data());
    }
    return NumpyApi(table);
  }

  /// Of a contiguous buffer on the host, which is not of bf16.
  [[nodiscard]] nb::object array_over(const Buffer& buffer) const {
    // NPY_TYPES, in the order of Type.
    static constexpr int numbers[] = {0, 1, 3, 5, 7, 2, 4, 6, 8, 23, -1, 11, 12};
    const auto descr_from_type = reinterpret_cast<PyObject* (*)(int)>(table_[45]);
    const auto new_from_descr =
        reinterpret_cast<PyObject* (*)(void*, PyObject*, int, const std::int64_t*, void*, void*, int, void*)>(
            table_[94]);
    const auto set_base_object = reinterpret_cast<int (*)(PyObject*, PyObject*)>(table_[282]);
    void* const array_class = table_[2];

    void* const data = buffer.host_data();
    const nb::object array = nb::steal(new_from_descr(
        array_class, descr_from_type(numbers[static_cast<int>(buffer.type())]), static_cast<int>(buffer.shape().size()),
        buffer.shape().data(), nullptr, data, data != nullptr ? numpy_writeable : 0, nullptr));
    // An empty buffer has no address, and then NumPy gives the array memory of its own.
    if (!array || (data != nullptr && set_base_object(array.ptr(), owner_of(buffer).release().ptr()) != 0))
      throw nb::python_error();
    return array;
  }

 private:
  explicit NumpyApi(void** table) : table_(table) {}

  void** table_;
};

std::size_t checked_rank(std::size_t rank) {
  if (rank >= 1 && rank <= Layout::most_axes) return rank;
  throw ArgumentError("it has " + std::to_string(rank) + " axes, and a buffer has 1 to 8");
}

}  // namespace

Buffer Layout::wrap(const Device& device) const {
  Shape sizes(shape.begin(), shape.begin() + rank);
  Shape steps(strides.begin(), strides.begin() + rank);
  if (cuda_device < 0) {
    return read_only ? device.wrap(static_cast<const void*>(data), type, std::move(sizes), std::move(steps))
                     : device.wrap(data, type, std::move(sizes), std::move(steps));
  }
  const std::string home = "cuda:" + std::to_string(cuda_device);
#ifdef KERNSMITH_WITH_CUDA
  if (device.info().id == home) {
    return wrap_cuda_memory(device, reinterpret_cast<CUdeviceptr>(data), type, sizes, steps, {}, read_only);
  }
#endif
  throw ArgumentError("it is in the memory of " + home + ", not of " + device.info().id);
}

BorrowedArray::BorrowedArray(nb::handle object) {
  if (PyObject_CheckBuffer(object.ptr()) != 0) {
    view_.held = PyObject_GetBuffer(object.ptr(), &view_.buffer, PyBUF_RECORDS_RO) == 0;
    if (!view_.held) PyErr_Clear();
  }
  view_.held ? from_buffer_protocol() : from_dlpack(object);
}

void BorrowedArray::from_buffer_protocol() {
  const Py_buffer& buffer = view_.buffer;
  layout_.data = buffer.buf;
  layout_.type = type_with(code_of_format(buffer.format != nullptr ? buffer.format : "B"), buffer.itemsize);
  layout_.read_only = buffer.readonly != 0;
  layout_.rank = checked_rank(buffer.ndim);
  std::int64_t row_major = buffer.itemsize;
  for (std::size_t axis = layout_.rank; axis-- > 0;) {
    const std::int64_t bytes = buffer.strides != nullptr ? buffer.strides[axis] : row_major;
    if ((bytes & (buffer.itemsize - 1)) != 0) throw ArgumentError("its strides are not whole elements");
    layout_.shape[axis] = buffer.shape[axis];
    layout_.strides[axis] = bytes >> std::countr_zero(size_of(layout_.type));
    row_major *= buffer.shape[axis];
  }
}

void BorrowedArray::from_dlpack(nb::handle object) {
  nb::ndarray<> writable;
  layout_.read_only = !nb::try_cast(object, writable, false);
  if (!layout_.read_only) {
    tensor_ = nb::ndarray<nb::ro>(writable);
  } else if (!nb::try_cast(object, tensor_, false)) {
    throw ArgumentError(std::string("it is a ") + Py_TYPE(object.ptr())->tp_name +
                        ", not an array of numbers from NumPy or with DLPack");
  }
  if (tensor_.device_type() == nb::device::cuda::value) {
    layout_.cuda_device = tensor_.device_id();
  } else if (tensor_.device_type() != nb::device::cpu::value && tensor_.device_type() != nb::device::cuda_host::value) {
    throw ArgumentError("it is in the memory of neither the host nor a CUDA device");
  }
  layout_.data = const_cast<void*>(tensor_.data());
  layout_.type =
      type_with(static_cast<Code>(tensor_.dtype().code), tensor_.dtype().lanes == 1 ? tensor_.itemsize() : 0);
  layout_.rank = checked_rank(tensor_.ndim());
  std::copy_n(tensor_.shape_ptr(), layout_.rank, layout_.shape.begin());
  std::copy_n(tensor_.stride_ptr(), layout_.rank, layout_.strides.begin());
}

void NumpyReader::learn(nb::handle object, Type type) {
  if (std::string_view(Py_TYPE(object.ptr())->tp_name) != "numpy.ndarray") return;
  class_ = object.type();
  dtype_ = nb::borrow(as_numpy(object).dtype);
  type_ = type;
  width_ = static_cast<std::int64_t>(size_of(type));
}

bool NumpyReader::read(nb::handle object, Layout& layout) const {
  if (!object.type().is(class_)) return false;
  const NumpyArray& array = as_numpy(object);
  const auto rank = static_cast<std::size_t>(array.rank);
  // A negative `flags` has NumPy's mark for an array that it only warns against writing.
  if (array.dtype != dtype_.ptr() || rank == 0 || rank > Layout::most_axes || array.flags < 0) return false;
  layout.data = array.data;
  layout.type = type_;
  layout.read_only = (array.flags & numpy_writeable) == 0;
  layout.rank = rank;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if ((array.byte_strides[axis] & (width_ - 1)) != 0) return false;
    layout.shape[axis] = array.shape[axis];
    layout.strides[axis] = array.byte_strides[axis] >> std::countr_zero(static_cast<std::uint64_t>(width_));
  }
  return true;
}

const Device& host_device() {
  // Never destroyed, since arrays that use it may outlive this library's statics.
  static const Device* const device = new Device(Device::open("cpu"));
  return *device;
}

void copy(const Buffer& from, const Buffer& to) {
  const auto bytes_of = [](const Buffer& buffer) {
    return std::span(static_cast<std::byte*>(buffer.host_data()), buffer.byte_count());
  };
  if (from.is_on_host() && from.is_contiguous()) return to.write_bytes(bytes_of(from));
  if (to.is_on_host() && to.is_contiguous()) return from.read_bytes(bytes_of(to));
  std::vector<std::byte> staging(from.byte_count());
  from.read_bytes(staging);
  to.write_bytes(staging);
}

Buffer copy_to(const Device& device, const Buffer& from) {
  Buffer to = device.allocate(from.type(), from.shape());
  copy(from, to);
  return to;
}

nb::object to_numpy(const Buffer& buffer) {
  if (!buffer.is_on_host()) return to_numpy(copy_to(host_device(), buffer));
  if (buffer.type() == Type::BF16) {
    const Buffer wide = host_device().allocate(Type::F32, buffer.shape());
    const auto* halves = static_cast<const std::uint16_t*>(buffer.host_data());
    std::transform(halves, halves + buffer.element_count(), static_cast<std::uint32_t*>(wide.host_data()),
                   [](std::uint32_t half) { return half << 16; });
    return to_numpy(wide);
  }
  return NumpyApi::get().array_over(buffer);
}

nb::object to_dlpack(const Buffer& buffer) {
  if (buffer.is_on_host()) return exported(buffer, buffer.host_data(), nb::device::cpu::value, 0);
  const std::string id = buffer.device().info().id;
#ifdef KERNSMITH_WITH_CUDA
  // Every call waits for its launch, so no work on the buffer is left for the consumer's stream to wait for.
  if (id.starts_with("cuda:")) {
    void* data = reinterpret_cast<void*>(cuda_pointer(buffer));
    return exported(buffer, data, nb::device::cuda::value, std::stoi(id.substr(5)));
  }
#endif
  throw nb::buffer_error(("DLPack cannot share the memory of " + id + "; use numpy()").c_str());
}

void wait_for_default_cuda_stream([[maybe_unused]] const Device& device) {
#ifdef KERNSMITH_WITH_CUDA
  wrap_cuda_stream(device, CU_STREAM_LEGACY).record().wait();
#endif
}

}  // namespace kernsmith::python

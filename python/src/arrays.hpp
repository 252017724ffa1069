#pragma once

#include <array>
#include <cstdint>
#include <span>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <kernsmith/device.hpp>

namespace kernsmith::python {

namespace nb = nanobind;

/// Where an array's elements lie. It is flat, so that making one allocates nothing.
struct Layout {
  static constexpr std::size_t most_axes = 8;

  void* data = nullptr;
  Type type = Type::F32;
  bool read_only = false;
  int cuda_device = -1;  ///< Its number, for memory that is not the host's.
  std::size_t rank = 0;
  std::array<std::int64_t, most_axes> shape{};
  std::array<std::int64_t, most_axes> strides{};  ///< In elements.

  bool operator==(const Layout&) const = default;

  /// With no copy, and no owner. Throws ArgumentError if the memory is not that device's.
  [[nodiscard]] Buffer wrap(const Device& device) const;
};

/// Keeps a Python object's memory in place: a NumPy array's, or anything's that has the buffer protocol or DLPack.
class BorrowedArray {
 public:
  /// Throws ArgumentError.
  explicit BorrowedArray(nb::handle object);
  BorrowedArray(const BorrowedArray&) = delete;
  BorrowedArray& operator=(const BorrowedArray&) = delete;
  ~BorrowedArray() = default;

  [[nodiscard]] const Layout& layout() const { return layout_; }

 private:
  struct View {
    Py_buffer buffer;
    bool held = false;
    ~View() {
      if (held) PyBuffer_Release(&buffer);
    }
  };

  void from_buffer_protocol();
  void from_dlpack(nb::handle object);

  View view_;
  nb::ndarray<nb::ro> tensor_;
  Layout layout_;
};

/// Reads a NumPy array's layout from its fields, in a tenth of the time that borrowing it takes.
class NumpyReader {
 public:
  /// Takes from a borrowed array which Type its dtype stands for. Ignores what is not exactly a NumPy array.
  void learn(nb::handle object, Type type);

  /// False unless the object has the dtype that was last learnt, and a layout that BorrowedArray would accept.
  [[nodiscard]] bool read(nb::handle object, Layout& layout) const;

 private:
  nb::handle class_;
  nb::object dtype_;
  Type type_ = Type::F32;
  std::int64_t width_ = 0;
};

/// The device whose buffers are the host's memory.
const Device& host_device();

/// Between two devices. They have the same type and shape.
void copy(const Buffer& from, const Buffer& to);
Buffer copy_to(const Device& device, const Buffer& from);

/// Shares a buffer that is on the host, and copies any other. NumPy has no bf16, so that becomes float32.
nb::object to_numpy(const Buffer& buffer);

/// An object with DLPack's methods, which shares a buffer of the host or of a CUDA device.
nb::object to_dlpack(const Buffer& buffer);

/// Lets the work that other libraries have queued for their tensors end.
void wait_for_default_cuda_stream(const Device& device);

}  // namespace kernsmith::python

#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include <kernsmith/device.hpp>

namespace kernsmith::runtime {

struct View;

/// Device::wrap for a caller that wraps one array of the host after another, and only waits for its own launches. Once
/// the last Buffer that it gave is gone it uses that one's View again, so it allocates nothing. The caller must order
/// the calls, and the ends of those Buffers, by a lock of its own.
class Rewrapper {
 public:
  /// Always with the same device. There is a stride, in elements, for each axis.
  Buffer wrap(const Device& device, void* data, Type type, std::span<const std::int64_t> shape,
              std::span<const std::int64_t> strides, bool read_only);

 private:
  std::shared_ptr<View> view_;
  std::uint64_t misalignment_ = 0;  // The bits that are 0 in an address of its type.
};

}  // namespace kernsmith::runtime

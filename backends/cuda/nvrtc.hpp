#pragma once

#include <string>
#include <vector>

namespace kernsmith::cuda {

struct NvrtcInfo {
  std::string why_missing;  ///< Empty if it is there.
  int version = 0;          ///< As 13000 for 13.0.
  std::string description;  ///< Differs between any two releases.
  std::vector<int> architectures;
};

const NvrtcInfo& nvrtc_info();

struct NvrtcOutput {
  std::string ptx;
  std::string log;
};

/// Throws DeviceError, with the log.
NvrtcOutput compile_with_nvrtc(const std::string& source, const std::string& name,
                               const std::vector<std::string>& flags);

}  // namespace kernsmith::cuda

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace kernsmith {

/// The disk cache that `configuration()` names.
struct CacheUsage {
  std::filesystem::path folder;
  std::int64_t kernels = 0;  ///< Compiled variants.
  std::int64_t choices = 0;  ///< Of the tuner, one for each kernel, device and class of shapes.
  std::int64_t bytes = 0;
  std::int64_t limit = 0;
  std::string why_unused;  ///< Empty if new entries can be stored.
};

CacheUsage cache_usage();

/// Removes the entries, and no other file. Other processes may use the cache meanwhile. Throws FileError.
void clear_cache();

}  // namespace kernsmith

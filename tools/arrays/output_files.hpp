#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "tools/arrays/array.hpp"

namespace kernsmith::tools {

/// Files that change together or not at all. Each is written under a temporary name beside its place, and `commit`
/// renames them. A pipe or a device, such as /dev/stdout, cannot be replaced and is written at once.
class OutputFiles {
 public:
  OutputFiles() = default;
  OutputFiles(OutputFiles&&) = default;
  ~OutputFiles();

  /// These throw FileError.
  void add(const std::filesystem::path& path, const std::vector<std::string_view>& pieces);
  void add_npy(const std::filesystem::path& path, const Array& array);
  void commit();

 private:
  struct Staged {
    std::filesystem::path temporary;
    std::filesystem::path target;
  };
  std::vector<Staged> staged_;
};

}  // namespace kernsmith::tools

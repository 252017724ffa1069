#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <kernsmith/module.hpp>

#include "ir/typed/interface.hpp"

namespace kernsmith::runtime {

/// One file of generated code.
struct ManifestInput {
  Module module;  ///< With just the kernels that were compiled.
  std::vector<ir::Interface> kernels;
  std::string target;
  std::string arch;
  std::string code_file;  ///< Its path from the manifest's folder.
  std::string_view code;
};

/// The JSON that docs/ahead-of-time.md describes.
std::string write_manifest(const ManifestInput& input);

}  // namespace kernsmith::runtime

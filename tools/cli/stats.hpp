#pragma once

#include <string>
#include <vector>

#include <kernsmith/nvidia.hpp>

namespace kernsmith::cli {

/// What `compile --stats` shows.
std::string stats_table(const std::vector<KernelStats>& rows);

}  // namespace kernsmith::cli

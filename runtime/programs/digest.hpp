#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace kernsmith::runtime {

/// A 128-bit hash. It guards against accidents, not against somebody who can write to the user's own files.
struct Digest {
  std::array<char, 16> bytes{};

  /// Where one part ends and the next begins counts too.
  static Digest of(std::initializer_list<std::string_view> parts);

  [[nodiscard]] std::string_view view() const { return {bytes.data(), bytes.size()}; }
  [[nodiscard]] std::string hex() const;

  auto operator<=>(const Digest&) const = default;
};

/// Differs between any two builds of this library whose sources differ. The build writes it.
extern const char* const library_identity;

}  // namespace kernsmith::runtime

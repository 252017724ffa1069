#include "runtime/programs/digest.hpp"

#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace kernsmith::runtime {

Digest Digest::of(std::initializer_list<std::string_view> parts) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  for (const std::string_view part : parts) {
    const std::uint64_t size = part.size();
    XXH3_128bits_update(&state, &size, sizeof size);
    XXH3_128bits_update(&state, part.data(), part.size());
  }
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash, XXH3_128bits_digest(&state));
  Digest digest;
  std::memcpy(digest.bytes.data(), hash.digest, digest.bytes.size());
  return digest;
}

std::string Digest::hex() const {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text += {digits[byte / 16], digits[byte % 16]};
  return text;
}

}  // namespace kernsmith::runtime

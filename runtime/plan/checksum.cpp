#include "runtime/plan/checksum.h"

namespace tilewright::plan {

int64_t checksum(std::initializer_list<std::string_view> parts) {
  uint64_t hash = 0xcbf29ce484222325;
  const auto mix = [&hash](uint8_t byte) { hash = (hash ^ byte) * 0x100000001b3; };
  for (const std::string_view part : parts) {
    for (int shift = 0; shift < 64; shift += 8) mix(static_cast<uint64_t>(part.size()) >> shift);
    for (const char byte : part) mix(byte);
  }
  return static_cast<int64_t>(hash);
}

}  // namespace tilewright::plan

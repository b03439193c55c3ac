#pragma once

#include <string>

namespace tilewright::tuner {

// The release, and a digest of the compiler's sources: `0.1.0+1a2b3c4d`. Results of other versions are not reused.
std::string compiler_version();

}  // namespace tilewright::tuner

// Include this in one file of each fuzzer, and define `fuzz`. Any exception that leaves it is a finding.
#pragma once

#include <cstdint>
#include <string>

void fuzz(const std::string& input);

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz(std::string(data, data + size));
  return 0;
}

// Checksums that find accidental damage. They are no defence against a forger.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "runtime/plan/plan.h"

namespace tilewright::plan {

// 64-bit FNV-1a over each part's length and bytes. Signed, as SQLite's integers are.
int64_t checksum(std::initializer_list<std::string_view> parts);

// Covers the signature too, so that a kernel cannot run as another operator's, or on shapes that damage has changed.
inline int64_t kernel_checksum(std::string_view signature_text, std::string_view plan_text, const Code& code) {
  return checksum({signature_text, plan_text, code.binary, code.ptx});
}

}  // namespace tilewright::plan

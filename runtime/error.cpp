#include "runtime/error.h"

namespace tilewright::runtime {

void append(std::string& text, std::string_view part) { text += part; }

void append(std::string& text, int64_t number) { text += std::to_string(number); }

}  // namespace tilewright::runtime

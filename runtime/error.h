// The runtime's one exception. The C interface turns it into a status and a message.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tilewright::runtime {

// The values are those of `tw_status`.
enum class Status {
  InvalidArgument = 1,
  NotFound = 2,
  NotTuned = 3,
  Damaged = 4,
  NewerFormat = 5,
  NoDevice = 6,
  DeviceFailed = 7,
  OutOfMemory = 8,
  Io = 9,
  Internal = 10,
};

class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}

  Status status() const { return status_; }
  // Whether the user can cure it by changing what they asked for.
  bool is_users_mistake() const { return status_ <= Status::NoDevice; }

 private:
  Status status_;
};

void append(std::string& text, std::string_view part);
void append(std::string& text, int64_t number);

// Joins strings and integers.
template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

// Out of line and cold, so that a check costs the launch path one branch.
template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Status status, const Parts&... parts) {
  throw Error(status, concat(parts...));
}

}  // namespace tilewright::runtime

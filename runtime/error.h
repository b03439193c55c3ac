// The runtime's one exception. The C interface turns it into a status and a message.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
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

// A string or an integer in a message. Messages are joined in one function, which keeps the library small.
class Piece {
 public:
  Piece(std::string_view text) : text_(text.empty() ? "" : text.data()), number_(std::ssize(text)) {}
  Piece(const std::string& text) : text_(text.data()), number_(std::ssize(text)) {}
  Piece(const char* text) : text_(text), number_(-1) {}
  Piece(std::integral auto number) : text_(nullptr), number_(static_cast<int64_t>(number)) {}

  void append_to(std::string& text) const;

 private:
  const char* text_;  // Null for an integer.
  int64_t number_;    // Or the text's length, which is -1 where a zero ends it.
};

std::string join(std::initializer_list<Piece> pieces);

std::string concat(const auto&... pieces) { return join({pieces...}); }

void add_to_list(std::string& list, std::string_view item, std::string_view separator = ", ");

[[noreturn]] void throw_error(Status status, std::initializer_list<Piece> pieces);

// Out of line and cold, so that a check costs the launch path one branch.
[[noreturn, gnu::cold, gnu::noinline]] void fail(Status status, const auto&... pieces) {
  throw_error(status, {pieces...});
}

}  // namespace tilewright::runtime

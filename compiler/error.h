// The two kinds of failure: the user's mistake (exit status 2) and ours (exit status 1).
#pragma once

#include <stdexcept>
#include <string>

namespace tilewright {

// Its message gives the place, the cause and the cure.
class UserError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class InternalError : public std::logic_error {
 public:
  explicit InternalError(const std::string& what) : std::logic_error("internal error: " + what) {}
};

}  // namespace tilewright

// A database serves one text of each operator. This names the others, when tuning or merging makes them stale.
#pragma once

#include <map>
#include <string>
#include <tuple>

#include "compiler/ir/operator.h"

namespace tilewright::tuner {

class Holdings {
 public:
  // `origin` is the file that it comes from.
  void add(const ir::Operator& op, const std::string& origin);
  // The operators that have winners there.
  void add_database(const std::string& path);
  // Likewise for the one that is about to be written, which may not be a database yet.
  void add_destination(const std::string& path);

  // Logs a warning for each that `path` now holds as stale, with the origin of the text that took its place.
  void warn_of_stale(const std::string& path) const;

 private:
  using Key = std::tuple<std::string, std::string, std::string>;  // Name, types and content.

  std::map<Key, std::string> origins_;
};

}  // namespace tilewright::tuner

// A listing, and its three formats.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "runtime/store/query.h"

namespace tilewright::tuner {

using Value = std::variant<std::monostate, int64_t, double, std::string, bool>;

struct Table {
  std::vector<std::string> columns;
  std::vector<std::vector<Value>> rows;
};

Table table_of(sqlite::Rows rows);
Table table_of(sqlite::Statement statement);

// As a person would read it: short, and on one line.
std::string display(const Value& value);

// `format` is table, json or csv.
std::string format_table(const Table& table, const std::string& format);

}  // namespace tilewright::tuner

// A user's own SQL, which may read a database and do nothing else.
#pragma once

#include <map>
#include <variant>
#include <vector>

#include "runtime/store/sqlite.h"

namespace tilewright::sqlite {

struct Bytes {
  std::string bytes;
};

using Cell = std::variant<std::monostate, int64_t, double, std::string, Bytes>;

// By position, or by name without its `:`, `@` or `$`.
using Parameters = std::variant<std::vector<Cell>, std::map<std::string, Cell>>;

struct Rows {
  std::vector<std::string> columns;
  std::vector<std::vector<Cell>> rows;
};

Rows rows_of(Statement statement);

// Takes one statement. It may leave a transaction or a pragma in force, so give it a connection of its own.
Rows run_users_query(const Connection& connection, const std::string& sql, const Parameters& parameters = {});

}  // namespace tilewright::sqlite

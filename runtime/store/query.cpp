#include "runtime/store/query.h"

#include <sqlite3.h>

#include "runtime/error.h"

namespace tilewright::sqlite {
namespace {

using runtime::fail;
using runtime::Status;

// ATTACH counts as reading, but opens, and may make, another file.
int refuse_attachments(void* /*context*/, int action, const char* /*first*/, const char* /*second*/,
                       const char* /*schema*/, const char* /*view*/) {
  return action == SQLITE_ATTACH ? SQLITE_DENY : SQLITE_OK;
}

void check_only_reads(const Connection& connection, const std::string& sql) {
  sqlite3_set_authorizer(connection.handle(), refuse_attachments, nullptr);
  sqlite3_stmt* first = nullptr;
  const char* rest = "";
  const int code = sqlite3_prepare_v2(connection.handle(), sql.c_str(), -1, &first, &rest);
  const bool only_reads = first && sqlite3_stmt_readonly(first);
  if (code != SQLITE_AUTH) connection.check(code);
  sqlite3_finalize(first);
  if (only_reads && !connection.query(rest).handle()) return;
  fail(Status::InvalidArgument, connection.name(), ": a query is one statement that only reads, such as a SELECT");
}

const Cell& parameter_at(const Statement& statement, int index, const Parameters& parameters) {
  if (const auto* by_position = std::get_if<0>(&parameters)) return (*by_position)[index - 1];
  const char* name = sqlite3_bind_parameter_name(statement.handle(), index);
  if (!name) fail(Status::InvalidArgument, "the query's parameter ", index, " has no name; write it as in `:name`");
  const auto& by_name = std::get<1>(parameters);
  const auto found = by_name.find(name + 1);
  if (found == by_name.end()) fail(Status::InvalidArgument, "the query's parameter ", name, " is given no value");
  return found->second;
}

void bind_parameters(Statement& statement, const Parameters& parameters) {
  const int count = sqlite3_bind_parameter_count(statement.handle());
  if (const auto* by_position = std::get_if<0>(&parameters); by_position && std::ssize(*by_position) != count) {
    fail(Status::InvalidArgument, "the query has ", count, " parameter(s), but is given ", by_position->size());
  }
  for (int index = 1; index <= count; ++index) {
    const Cell& cell = parameter_at(statement, index, parameters);
    if (const auto* integer = std::get_if<int64_t>(&cell)) statement.bind_at(index, *integer);
    if (const auto* real = std::get_if<double>(&cell)) statement.bind_at(index, *real);
    if (const auto* text = std::get_if<std::string>(&cell)) statement.bind_at(index, *text);
    if (const auto* blob = std::get_if<Bytes>(&cell)) statement.bind_at(index, Blob{blob->bytes});
  }
}

}  // namespace

Rows rows_of(Statement statement) {
  Rows result;
  const int count = sqlite3_column_count(statement.handle());
  for (int i = 0; i < count; ++i) result.columns.emplace_back(sqlite3_column_name(statement.handle(), i));
  while (statement.step()) {
    std::vector<Cell>& row = result.rows.emplace_back(count);
    for (int i = 0; i < count; ++i) {
      switch (sqlite3_column_type(statement.handle(), i)) {
        case SQLITE_INTEGER: row[i] = statement.integer(i); break;
        case SQLITE_FLOAT: row[i] = statement.real(i); break;
        case SQLITE_TEXT: row[i] = statement.text(i); break;
        case SQLITE_BLOB: row[i] = Bytes{statement.text(i)}; break;
        default: break;
      }
    }
  }
  return result;
}

Rows run_users_query(const Connection& connection, const std::string& sql, const Parameters& parameters) {
  check_only_reads(connection, sql);
  Statement statement(connection, sql);
  bind_parameters(statement, parameters);
  return rows_of(std::move(statement));
}

}  // namespace tilewright::sqlite

#include "tuner/database/format.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include "compiler/error.h"
#include "runtime/store/database.h"
#include "tuner/common/revision.h"
#include "tuner/database/schema.h"

namespace tilewright::tuner {
namespace {

// It is the last of its table when it is added.
struct AddedColumn {
  int64_t format;
  std::string_view table;
  std::string_view name;
  std::string_view type;
  std::string_view value = "NULL";  // In the rows from before. `{0}` stands for the database's name.
};

constexpr AddedColumn kAddedColumns[] = {
    {2, "kernels", "intermediates", "TEXT"},
    {2, "tunings", "revision", "TEXT",
     "(SELECT revision_of(o.source, o.name) FROM {0}.operators o JOIN {0}.problems p ON p.operator = o.id "
     "WHERE p.id = problem AND decided_at NOTNULL)"},
    {2, "trials", "judged", "INTEGER"},
    {2, "points", "precision", "TEXT"},
};

std::string value_in(const AddedColumn& column, const std::string& schema) {
  return fmt::format(fmt::runtime(column.value), schema);
}

void revision_in_sql(sqlite3_context* context, int /*count*/, sqlite3_value** values) {
  const auto text = [&](int i) {
    const auto* bytes = static_cast<const char*>(sqlite3_value_blob(values[i]));
    return bytes ? std::string(bytes, sqlite3_value_bytes(values[i])) : std::string();
  };
  try {
    sqlite3_result_text(context, revision_of({{"", text(0)}, text(1)}).c_str(), -1, SQLITE_TRANSIENT);
  } catch (const UserError&) {
    sqlite3_result_null(context);  // An export holds no text.
  } catch (const std::exception& error) {
    sqlite3_result_error(context, error.what(), -1);
  }
}

int64_t format_of(const sqlite::Connection& connection, const std::string& schema = "main") {
  return connection.query_integer("PRAGMA " + schema + ".user_version").value_or(0);
}

void create_views(const sqlite::Connection& connection, std::string_view schema) {
  for (const auto& [name, select] : db::kViews) {
    connection.execute_script(
        fmt::format("DROP VIEW IF EXISTS {0}.{1}; CREATE VIEW {0}.{1} AS {2}", schema, name, select));
  }
}

}  // namespace

void add_sql_functions(const sqlite::Connection& connection) {
  connection.check(sqlite3_create_function(connection.handle(), "revision_of", 2, SQLITE_UTF8 | SQLITE_DETERMINISTIC,
                                           nullptr, revision_in_sql, nullptr, nullptr));
}

void migrate(const sqlite::Connection& connection) {
  if (format_of(connection) == runtime::kDatabaseFormat) return;
  sqlite::Transaction transaction(connection);
  const int64_t format = format_of(connection);  // Another writer may have been first.
  for (const AddedColumn& column : kAddedColumns) {
    if (column.format <= format) continue;
    connection.execute(fmt::format("ALTER TABLE {} ADD COLUMN {} {}", column.table, column.name, column.type));
    if (column.value == "NULL") continue;
    connection.execute(fmt::format("UPDATE {} SET {} = {}", column.table, column.name, value_in(column, "main")));
  }
  create_views(connection, "main");
  connection.execute(fmt::format("PRAGMA user_version = {}", runtime::kDatabaseFormat));
  transaction.commit();
}

void present_as_current(const sqlite::Connection& connection) {
  if (format_of(connection) == runtime::kDatabaseFormat) return;
  connection.execute("PRAGMA temp_store = MEMORY");
  for (const AddedColumn& column : kAddedColumns) {
    connection.execute(fmt::format("CREATE TEMP VIEW IF NOT EXISTS {} AS {}", column.table,
                                   current_rows(connection, "main", column.table)));
  }
  create_views(connection, "temp");
}

std::string current_rows(const sqlite::Connection& connection, const std::string& schema, std::string_view table) {
  std::string columns = "*";
  for (const AddedColumn& column : kAddedColumns) {
    if (column.table == table && column.format > format_of(connection, schema))
      columns += fmt::format(", {} AS {}", value_in(column, schema), column.name);
  }
  return fmt::format("SELECT {} FROM {}.{}", columns, schema, table);
}

}  // namespace tilewright::tuner

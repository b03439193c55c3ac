#include "tuner/database/format.h"

#include <fmt/format.h>

#include "runtime/store/database.h"
#include "tuner/database/schema.h"

namespace tilewright::tuner {
namespace {

// It is the last of its table when it is added, and NULL in the rows from before.
struct AddedColumn {
  int64_t format;
  std::string_view table;
  std::string_view name;
  std::string_view type;
};

constexpr AddedColumn kAddedColumns[] = {
    {2, "kernels", "intermediates", "TEXT"},
    {2, "tunings", "revision", "TEXT"},
    {2, "trials", "judged", "INTEGER"},
};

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

void migrate(const sqlite::Connection& connection) {
  if (format_of(connection) == runtime::kDatabaseFormat) return;
  sqlite::Transaction transaction(connection);
  const int64_t format = format_of(connection);  // Another writer may have been first.
  for (const AddedColumn& column : kAddedColumns) {
    if (column.format <= format) continue;
    connection.execute(fmt::format("ALTER TABLE {} ADD COLUMN {} {}", column.table, column.name, column.type));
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
      columns += fmt::format(", NULL AS {}", column.name);
  }
  return fmt::format("SELECT {} FROM {}.{}", columns, schema, table);
}

}  // namespace tilewright::tuner

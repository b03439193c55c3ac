// Files of an earlier format: a writer migrates them, and a reader sees them as if it had.
#pragma once

#include <string>

#include "runtime/store/sqlite.h"

namespace tilewright::tuner {

// Adds `revision_of(source, name)`, which the functions below need.
void add_sql_functions(const sqlite::Connection& connection);

// In one transaction. It does nothing to a file of the current format.
void migrate(const sqlite::Connection& connection);

// Hides an earlier format's tables and views behind temporary views, without writing to the file.
void present_as_current(const sqlite::Connection& connection);

// A SELECT of all that a table of the database `schema` holds, in the columns that it has in the current format.
std::string current_rows(const sqlite::Connection& connection, const std::string& schema, std::string_view table);

}  // namespace tilewright::tuner

// One self-contained HTML page about a database.
#pragma once

#include <string>

#include "runtime/store/sqlite.h"

namespace tilewright::tuner {

std::string html_report(const sqlite::Connection& database);

}  // namespace tilewright::tuner

// One self-contained HTML page about a database.
#pragma once

#include <string>

#include "tuner/report/explanation.h"

namespace tilewright::tuner {

std::string html_report(const sqlite::Connection& database, const Explainer& explainer = {});

}  // namespace tilewright::tuner

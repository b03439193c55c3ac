// `db` and `report`.
#include <spdlog/spdlog.h>

#include <filesystem>

#include "tools/cli/commands.h"
#include "tuner/common/text.h"
#include "tuner/database/holdings.h"
#include "tuner/database/listings.h"
#include "tuner/database/transfer.h"
#include "tuner/input/files.h"
#include "tuner/report/report.h"

namespace tilewright::cli {
namespace {

// A stored name as it is, so that the operator's file need not be at hand.
std::string operator_name(const Arguments& arguments) {
  const std::string op = arguments.setting("op");
  return op.find(".tw") == std::string::npos ? op : load_operator(op).name;
}

void print(const tuner::Table& table, const Arguments& arguments) {
  fmt::print("{}", tuner::format_table(table, arguments.format));
}

std::string size_of(const std::string& path) {
  return tuner::byte_count_text(static_cast<double>(std::filesystem::file_size(path)));
}

}  // namespace

void db_list(const Arguments& arguments) {
  print(tuner::list_tunings(*tuner::open_for_reading(arguments.database()), operator_name(arguments)), arguments);
}

void db_best(const Arguments& arguments) {
  const auto database = tuner::open_for_reading(arguments.database());
  print(tuner::list_winners(*database, operator_name(arguments)), arguments);
  tuner::warn_if_stale(*database, operator_name(arguments));
}

void db_show(const Arguments& arguments) {
  const auto database = tuner::open_for_reading(arguments.database());
  print(tuner::explain_winners(*database, operator_name(arguments), arguments.setting("shape")), arguments);
  tuner::warn_if_stale(*database, operator_name(arguments));
}

void db_trials(const Arguments& arguments) {
  print(tuner::list_trials(*tuner::open_for_reading(arguments.database()), operator_name(arguments)), arguments);
}

void db_sql(const Arguments& arguments) {
  const auto database = tuner::open_for_reading(arguments.database());
  print(tuner::table_of(sqlite::run_users_query(*database, arguments.words.front())), arguments);
}

void db_merge(const Arguments& arguments) {
  warn_if_idle(!arguments.format.empty(), "--format", "on `db merge`, which lists nothing");
  // A mistyped name stops it before anything is merged.
  tuner::Holdings holdings;
  for (const std::string& source : arguments.words) holdings.add_database(source);
  holdings.add_destination(arguments.database());
  for (const std::string& source : arguments.words) tuner::merge(source, arguments.database());
  holdings.warn_of_stale(arguments.database());
  spdlog::info("{} is now {}", arguments.database(), size_of(arguments.database()));
}

void db_export(const Arguments& arguments) {
  warn_if_idle(!arguments.format.empty(), "--format", "on `db export`, which lists nothing");
  tuner::export_winners(arguments.database(), arguments.output);
  spdlog::info("wrote {}, {}", arguments.output, size_of(arguments.output));
}

void db_prune(const Arguments& arguments) {
  warn_if_idle(!arguments.format.empty(), "--format", "on `db prune`, which lists nothing");
  const int64_t dropped = tuner::prune(arguments.database());
  spdlog::info("dropped the code of {} kernels; {} is now {}", dropped, arguments.database(),
               size_of(arguments.database()));
}

void report(const Arguments& arguments) {
  tuner::refuse_overwriting(arguments.output, arguments.database());
  tuner::write_file_or_print(arguments.output,
                             tuner::html_report(*tuner::open_for_reading(arguments.database()), explain_launches));
}

}  // namespace tilewright::cli

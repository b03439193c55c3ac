#include "tests/runtime/support/scratch_database.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <span>
#include <sstream>

#include "runtime/error.h"
#include "runtime/launch/device.h"
#include "runtime/plan/checksum.h"
#include "runtime/plan/text.h"
#include "tuner/database/schema.h"

namespace tilewright::test {
namespace {

using sqlite::Blob;
using sqlite::Connection;

std::string describe(const plan::Signature& signature, std::span<const Interval> intervals) {
  std::string text;
  for (size_t i = 0; i < signature.sizes.size(); ++i) {
    auto [min, max] = intervals.front().bounds[i];
    for (const Interval& interval : intervals) {
      min = std::min(min, interval.bounds[i].min);
      max = std::max(max, interval.bounds[i].max);
    }
    runtime::add_to_list(text, runtime::concat(signature.sizes[i], "=", min, "..", max), ",");
  }
  return text;
}

int64_t insert(const Connection& connection, const std::string& into, const auto&... values) {
  return connection.query_integer("INSERT INTO " + into + " RETURNING rowid", values...).value();
}

void insert_tuning(const Connection& db, const Tuning& tuning, int64_t time) {
  const std::string signature = to_text(tuning.signature);
  const int64_t op =
      insert(db,
             "operators (name, types, content, signature, checksum) VALUES (?, ?, ?, ?, ?) "
             "ON CONFLICT DO UPDATE SET name = name",
             tuning.signature.name, tuning.types, tuning.content, Blob{signature}, plan::checksum({signature}));
  const int64_t device = insert(db, "devices (target, model) VALUES (?, ?) ON CONFLICT DO UPDATE SET model = model",
                                tuning.device_target.empty() ? tuning.target : tuning.device_target,
                                tuning.model.empty() ? runtime::describe_host().model : tuning.model);
  const int64_t problem = insert(db, "problems (operator, shape, target, compiler) VALUES (?, ?, ?, ?)", op,
                                 describe(tuning.signature, tuning.intervals), tuning.target, time);
  const int64_t id =
      insert(db, "tunings (problem, device, method, decided_at) VALUES (?, ?, 'graph', ?)", problem, device, time);

  for (int position = 0; const Interval& interval : tuning.intervals) {
    const int64_t row = insert(db, "intervals (tuning, position, shape, tuned) VALUES (?, ?, ?, ?)", id, position++,
                               describe(tuning.signature, {&interval, 1}), interval.tuned);
    for (int size = 0; const auto& bound : interval.bounds) {
      db.execute("INSERT INTO bounds VALUES (?, ?, ?, ?)", row, size++, bound.min, bound.max);
    }
    for (int rank = 0; const runtime::StoredKernel& variant : interval.variants) {
      const std::string text = variant.model ? to_text(*variant.model) : to_text(variant.plan);
      const int64_t kernel = insert(db, "kernels (problem, config) VALUES (?, ?)", problem, variant.config);
      db.execute("INSERT INTO code VALUES (?, ?, ?, ?, ?)", kernel, kernel_checksum(signature, text, variant.code),
                 Blob{text}, Blob{variant.code.binary}, Blob{variant.code.ptx});
      db.execute("INSERT INTO variants VALUES (?, ?, ?)", row, rank++, kernel);
    }
  }
}

}  // namespace

ScratchDatabase::ScratchDatabase(const std::string& file_name) {
  std::string folder = std::filesystem::temp_directory_path() / "tilewright-test-XXXXXX";
  if (!mkdtemp(folder.data())) throw std::runtime_error("cannot make " + folder);
  path_ = std::filesystem::path(folder) / file_name;
  Connection(path_, Connection::Access::Create)
      .execute_script(runtime::concat("PRAGMA synchronous = OFF;", db::schema()));
}

ScratchDatabase::~ScratchDatabase() { std::filesystem::remove_all(path_.parent_path()); }

std::string ScratchDatabase::bytes() const {
  std::ostringstream bytes;
  bytes << std::ifstream(path_, std::ios::binary).rdbuf();
  return bytes.str();
}

void ScratchDatabase::overwrite(const std::string& bytes) const { std::ofstream(path_, std::ios::binary) << bytes; }

void ScratchDatabase::execute(const std::string& sql) const {
  Connection(path_, Connection::Access::ReadWrite).execute_script(sql);
}

void ScratchDatabase::add(const std::vector<Tuning>& tunings) {
  const Connection connection(path_, Connection::Access::ReadWrite);
  connection.execute_script("PRAGMA synchronous = OFF");
  sqlite::Transaction transaction(connection);
  for (const Tuning& tuning : tunings) insert_tuning(connection, tuning, ++clock_);
  transaction.commit();
}

}  // namespace tilewright::test

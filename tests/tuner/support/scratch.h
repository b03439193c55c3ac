// A folder that goes away with the test, and a quick way to look into a database.
#pragma once

#include <stdlib.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "tuner/database/store.h"
#include "tuner/database/table.h"

namespace tilewright::test {

class Scratch {
 public:
  // The name has what breaks careless quoting.
  Scratch() : folder_(std::filesystem::temp_directory_path() / "tilewright's test?XXXXXX") { mkdtemp(folder_.data()); }
  Scratch(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(folder_); }

  std::string operator/(const std::string& name) const { return folder_ + "/" + name; }

  std::string write(const std::string& name, const std::string& bytes) const {
    std::ofstream(*this / name, std::ios::binary) << bytes;
    return *this / name;
  }

  std::string read(const std::string& name) const {
    std::ostringstream bytes;
    bytes << std::ifstream(*this / name, std::ios::binary).rdbuf();
    return bytes.str();
  }

 private:
  std::string folder_;
};

// A line for each row, its values separated by bars.
inline std::vector<std::string> rows(const std::string& database, const std::string& sql) {
  std::vector<std::string> lines;
  const auto connection = tuner::open_for_reading(database);
  for (const auto& row : tuner::table_of(connection->query(sql)).rows) {
    std::string& line = lines.emplace_back();
    for (size_t i = 0; i < row.size(); ++i) line += (i == 0 ? "" : "|") + tuner::display(row[i]);
  }
  return lines;
}

inline int64_t count(const std::string& database, const std::string& from) {
  return std::stoll(rows(database, "SELECT count(*) FROM " + from).at(0));
}

}  // namespace tilewright::test

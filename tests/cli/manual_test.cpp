// The commands and queries of docs/tuning.md and docs/database.md, as they are printed there.
#include "tests/cli/shell.h"
#include "tuner/job_file.h"

namespace tilewright::test {
namespace {

std::vector<std::string> blocks(const std::string& page, const std::string& language) {
  std::vector<std::string> found;
  std::ifstream file(std::string(SOURCE_FOLDER) + "/docs/" + page);
  for (std::string line; std::getline(file, line);) {
    if (line != "```" + language) continue;
    for (found.emplace_back(); std::getline(file, line) && line != "```";) found.back() += line + "\n";
  }
  return found;
}

using Manual = Shell;

TEST_F(Manual, TuningCommandsAndQueriesRun) {
  for (const std::string& commands : blocks("tuning.md", "sh")) succeed(commands);
  const std::vector<std::string> queries = blocks("database.md", "sql");
  ASSERT_FALSE(queries.empty());
  EXPECT_FALSE(rows(folder / "llm.db", queries[0]).empty());
  for (const std::string& query : queries) EXPECT_NO_THROW(rows(folder / "llm.db", query)) << query;
}

TEST_F(Manual, TheJobFileIsSound) {
  const std::string path = folder.write("model.toml", blocks("tuning.md", "toml").at(0));
  EXPECT_EQ(tuner::read_job_file(path, {{"target", {"sm_90a"}}}).size(), 4);
}

}  // namespace
}  // namespace tilewright::test

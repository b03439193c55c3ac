// The manual's commands, queries and programs, as they are printed there.
#include <numeric>

#include "tests/cli/shell.h"
#include "tuner/job/job_file.h"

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

TEST_F(Manual, ScheduleCommandsRun) {
  EXPECT_THAT(succeed(blocks("schedules.md", "sh").at(0)), testing::HasSubstr("family=contraction"));
}

TEST_F(Manual, TheJobFileIsSound) {
  const std::string path = folder.write("model.toml", blocks("tuning.md", "toml").at(0));
  EXPECT_EQ(tuner::read_job_file(path, {{"target", {"sm_90a"}}}).size(), 4);
}

class FirstSteps : public Shell {
 protected:
  void SetUp() override {
    if (attempt("python3 -c 'import numpy'").status != 0) GTEST_SKIP() << "no NumPy; tools/test installs it";
  }
};

TEST_F(FirstSteps, TheReadmeComputesASoftmax) {
  succeed(blocks("../README.md", "sh").at(0));
  const std::vector<double> y = load("y.npy");
  EXPECT_NEAR(std::accumulate(y.begin(), y.end(), 0.0), 7, 0.01);
}

TEST_F(FirstSteps, TheTutorialPrintsWhatItShows) {
  succeed(R"(mkdir -p build/tutorial && ln -s "$PROGRAMS/../cmake_install.cmake" build)");
  folder.write("build/tutorial/nearest.tw", blocks("tutorial.md", "tw").at(0));
  folder.write("build/tutorial/main.cpp", blocks("tutorial.md", "cpp").at(0));
  folder.write("build/tutorial/CMakeLists.txt", blocks("tutorial.md", "cmake").at(0));
  std::string script;
  for (const std::string& commands : blocks("tutorial.md", "sh")) script += commands;
  const std::string printed = succeed(script);
  const std::vector<std::string> shown = blocks("tutorial.md", "text");
  ASSERT_FALSE(shown.empty());
  for (const std::string& text : shown) EXPECT_THAT(printed, testing::HasSubstr(text));
}

}  // namespace
}  // namespace tilewright::test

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

TEST_F(Manual, ExplainPrintsWhatItShows) {
  folder.write("linear.tw", blocks("explain.md", "tw").at(0));
  const std::string printed = succeed(blocks("explain.md", "sh").at(0));
  const std::string shown = blocks("explain.md", "text").at(0);
  EXPECT_THAT(printed, testing::HasSubstr(shown.substr(shown.find("line 2: "))));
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

TEST_F(FirstSteps, RepackedWeightsGiveTheSameProduct) {
  const std::vector<std::string> operators = blocks("schedules.md", "tw");
  folder.write("repack.tw", std::accumulate(operators.begin(), operators.end(), std::string()));
  succeed(R"sh(
    python3 -c "from numpy import *; random.seed(1); save('x', random.randint(-2, 3, (2, 256)).astype('f2'))
save('w', random.randint(0, 256, (6, 128), 'u1')); save('s', random.randint(1, 4, (6, 2)).astype('f2'))"
    tilewright tune repack.tw:repack --shape n=6,k=256,g=2 --target host --space 0 --db a.db
    tilewright tune int4_matmul --shape m=2,k=256,n=6 --target host --space 0 --db a.db
    tilewright tune int4_matmul_nk --shape m=2,k=256,n=6 --target host --space 0 --db a.db
    tilewright run repack.tw:repack --db a.db --in w=w.npy --in scale=s.npy --out w_kn=w_kn.npy --out scale_kn=s_kn.npy
    tilewright run int4_matmul --db a.db --in x=x.npy --in w=w_kn.npy --in scale=s_kn.npy --out y=after.npy
    tilewright run int4_matmul_nk --db a.db --in x=x.npy --in w=w.npy --in scale=s.npy --out y=before.npy
  )sh");
  EXPECT_THAT(load("before.npy"), testing::Contains(testing::Ne(0)));
  EXPECT_EQ(load("after.npy"), load("before.npy"));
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

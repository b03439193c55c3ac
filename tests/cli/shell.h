// Runs commands as a user would: in a folder of their own, with `tilewright` on the path and no GPU in sight.
#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include "compiler/reference/host_tensor.h"
#include "tests/tuner/support/scratch.h"
#include "tuner/input/npy.h"
#include "tuner/input/tensors.h"

namespace tilewright::test {

class Shell : public testing::Test {
 protected:
  struct Result {
    int status;
    std::string out;
    std::string err;
  };

  Result attempt(const std::string& command) {
    setenv("FOLDER", (folder / "").c_str(), 1);
    setenv("PROGRAMS", PROGRAM_FOLDER, 1);
    setenv("SOURCES", SOURCE_FOLDER, 1);
    folder.write(".command", command);
    const int status =
        std::system(R"(cd "$FOLDER" && PATH="$PROGRAMS:$PATH" CUDA_VISIBLE_DEVICES= sh -e .command >.out 2>.err)");
    return {WEXITSTATUS(status), folder.read(".out"), folder.read(".err")};
  }

  // Its standard output.
  std::string succeed(const std::string& command) {
    const Result result = attempt(command);
    EXPECT_EQ(result.status, 0) << command << "\n" << result.err;
    return result.out;
  }

  void expect_mistake(const std::string& command, const std::string& words) {
    const Result result = attempt(command);
    EXPECT_EQ(result.status, 2) << command;
    EXPECT_THAT(result.err, testing::HasSubstr(words)) << command;
    EXPECT_EQ(result.out, "") << command;
  }

  void save(const std::string& name, ElementType type, const std::vector<int64_t>& shape,
            const std::vector<double>& values) {
    reference::HostTensor tensor(type, shape);
    for (int64_t i = 0; i < tensor.element_count(); ++i) tensor.set_real(i, values[i % values.size()]);
    tuner::write_tensor(folder / name, tensor);
  }

  std::vector<double> load(const std::string& name) {
    const reference::HostTensor tensor = tuner::read_npy(folder / name);
    std::vector<double> values;
    for (int64_t i = 0; i < tensor.element_count(); ++i) values.push_back(tensor.real_at(i));
    return values;
  }

  Scratch folder;
};

}  // namespace tilewright::test

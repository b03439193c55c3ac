// fixtures/format1.db was written by version 0.1.0, and must never be written again: every later version has to run it.
#include <gmock/gmock.h>

#include "runtime/dispatch/dlpack.h"
#include "runtime/dispatch/operator.h"
#include "tests/tuner/support/scratch.h"
#include "tuner/database/listings.h"
#include "tuner/database/transfer.h"

namespace tilewright::test {
namespace {

const std::string kFixture = FIXTURES "/format1.db";

TEST(Format1, IsListedAndMerged) {
  const Scratch folder;
  std::filesystem::copy_file(kFixture, folder / "old.db");
  tuner::merge(folder / "old.db", folder / "new.db");
  const auto winners = [](const std::string& path) {
    return tuner::list_winners(*tuner::open_for_reading(path), "cap").rows;
  };
  EXPECT_EQ(winners(kFixture).size(), 1);
  EXPECT_EQ(winners(folder / "new.db"), winners(kFixture));
  EXPECT_EQ(count(folder / "new.db", "results"), count(kFixture, "results"));
}

TEST(Format1, Runs) {
#ifndef __x86_64__
  GTEST_SKIP() << "its kernels are for x86-64";
#endif
  runtime::Operator cap(std::make_shared<runtime::Database>(kFixture), "cap", "", {.allow_sibling_device = true});
  std::vector<int32_t> x = {-5, 0, 9};
  std::vector<int32_t> y(3);
  int64_t n = 3;
  const DLDataType type = runtime::dl_type_of(ElementType::I32);
  const DLTensor arguments[] = {{x.data(), {kDLCPU, 0}, 1, type, &n}, {y.data(), {kDLCPU, 0}, 1, type, &n}};
  cap.launch({arguments});
  EXPECT_THAT(y, testing::ElementsAre(-5, -1, -1));
}

}  // namespace
}  // namespace tilewright::test

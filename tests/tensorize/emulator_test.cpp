// The emulator reports a sound kernel once one of its instructions is changed.
#include <gtest/gtest-spi.h>

#include <regex>

#include "compiler/lowering/kernel.h"
#include "tests/schedules/support/emulated_bench.h"

namespace tilewright::test_support {
namespace {

namespace hi = Halide::Internal;

struct Fault {
  const char* pattern;
  const char* replacement;
  const char* report;
};

class Seeder : public hi::IRMutator {
 public:
  explicit Seeder(const Fault& fault) : pattern_(fault.pattern), replacement_(fault.replacement) {}

 private:
  using IRMutator::visit;

  Halide::Expr visit(const hi::Call* op) override {
    const Halide::Expr mutated = IRMutator::visit(op);
    const std::string name = std::regex_replace(op->name, pattern_, replacement_);
    return name == op->name ? mutated : hi::Call::make(op->type, name, mutated.as<hi::Call>()->args, op->call_type);
  }

  std::regex pattern_;
  std::string replacement_;
};

void expect_reports(const char* target, const char* knobs, const std::vector<Fault>& faults) {
  const Case example = {"", "matmul", {{"m", {250}}, {"k", {320}}, {"n", {256}}}};
  EmulatedBench bench(target, 1);
  const Space space(problem_of(example, bench.target));
  const Config config = space.complete(Config::parse(knobs));
  std::vector<lowering::LoweredKernel> sound;
  const Compiled compiled = space.compile(config, &sound);
  const auto first_report = [&](const Fault& fault) {
    bench.compile = [&](const Space&, const Config&) {
      std::vector<lowering::LoweredKernel> kernels = sound;
      for (lowering::LoweredKernel& kernel : kernels) kernel.body = Seeder(fault).mutate(kernel.body);
      bench.emulator.use(kernels);
      return compiled;
    };
    testing::TestPartResultArray failures;
    const testing::ScopedFakeTestPartResultReporter reporter(&failures);
    check_configs(example, space, {config}, bench);
    return std::string(failures.size() == 0 ? "" : failures.GetTestPartResult(0).message());
  };
  ASSERT_EQ(first_report({"$", ""}), "");
  for (const Fault& fault : faults) EXPECT_THAT(first_report(fault), testing::HasSubstr(fault.report)) << fault.pattern;
}

TEST(Emulator, FindsFaultsOfAHopperPipeline) {
  expect_reports("sm_90a",
                 "swap=0,tile_m=128,tile_n=128,warpgroups=2,tile_k=64,stages=2,store=tma,cluster_m=1,cluster_n=1",
                 {{"(try_wait.*), \\$1;", "$1, 1;", "too many arrivals"},
                  {"(wgmma.wait_group.*) 1;", "$1 2;", "released early"},
                  {"(wgmma.wait_group.*) 0;", "$1 1;", "before its wgmma.wait_group"},
                  {"wgmma.fence.*", "", "no wgmma.fence"},
                  {"(mbarrier.init.*), 8;", "$1, 9;", "a deadlock"},
                  {"(mbarrier.init.*), 8;", "$1, 4;", "released"},
                  {"(expect_tx.*), 32768;", "$1, 16384;", "too few bytes were expected"},
                  {"fence.proxy.async.*", "", "no fence.proxy.async"},
                  {"cp.async.bulk.wait_group.read.*", "", "a TMA store that reads it is pending"},
                  {"cp.async.bulk.wait_group 0;", "", "the block ends while a TMA store"},
                  {"griddepcontrol.wait;", "", "written before griddepcontrol.wait"},
                  {"adds, 1, 1,", "adds, 1, -1,", "comparison.passed()"}});
}

TEST(Emulator, FindsFaultsOfACluster) {
  expect_reports("sm_90a", "swap=1,tile_m=128,tile_n=128,warpgroups=2,parts=2,split=cluster,cluster_n=2",
                 {{"barrier.cluster.*", "", "no mbarrier has been initialised"},
                  {".multicast::cluster(.*), \\$\\d+;", "$1;", "a deadlock"},
                  {"bar.sync \\$0, 256;", "bar.sync $$0, 288;", "barrier 1, which has 256 of 288"}});
}

TEST(Emulator, FindsFaultsOfAnAmperePipeline) {
  expect_reports("sm_80", "swap=0,tile_m=128,tile_n=128,tile_k=64,stages=3,parts=1",
                 {{"cp.async.wait_group 1;", "cp.async.wait_group 2;", "before the copy into it was awaited"},
                  {"bar.sync 0;", "", "comparison.passed()"},
                  {"\\[\\$1\\], 16", "[$$1+256], 16", "global memory is out of bounds"},
                  {"(ldmatrix.*)\\];", "$1+1048576];", "shared memory is out of bounds"},
                  {"(ldmatrix.*)\\];", "$1+8];", "misaligned"}});
}

}  // namespace
}  // namespace tilewright::test_support

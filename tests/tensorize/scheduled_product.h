// A matrix product's Funcs, for a test to reschedule and to lower.
#pragma once

#include "compiler/backend/backend.h"
#include "compiler/tensorize/tile_program.h"
#include "schedules/product/product_funcs.h"
#include "schedules/schedule.h"
#include "tests/schedules/support/checker.h"

namespace tilewright::test_support {

class ScheduledProduct {
 public:
  Halide::Func func(const std::string& name) const {
    return Halide::Func(Halide::Internal::build_environment({kernel_.root.function()}).at(name));
  }
  tensorize::TileProgram lower() { return *backend::lower("product", kernel_, symbols_).tiles; }

 private:
  Problem problem_ = problem_of({"", "matmul", {{"m", {256}}, {"k", {512}}, {"n", {256}}}}, Target::parse("sm_90a"));
  std::unique_ptr<schedules::Layout> layout_ = schedules::make_layout(problem_, "dense");
  planning::Program program_ = layout_->program;
  schedules::TiledProduct product_ = std::get<schedules::TiledProduct>(
      find_in(*layout_, Config::parse("swap=0,tile_m=128,tile_n=128,tile_k=64,stages=3,parts=1,store=tma").knobs)
          .launches(program_)[0]);
  lowering::Symbols symbols_{program_, product_.size_multiples};
  lowering::Kernel kernel_ = schedule(product_, symbols_);
};

}  // namespace tilewright::test_support

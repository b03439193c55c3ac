// Halide's schedule decides the tile program, and nothing in it is ignored.
#include "compiler/error.h"
#include "tests/tensorize/scheduled_product.h"

namespace tilewright::test_support {
namespace {

using Halide::Func;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Directives, SetTheDepthOfARing) {
  ScheduledProduct product;
  for (const char* tile : {"tile0", "tile1"}) product.func(tile).ring_buffer(5);
  EXPECT_EQ(product.lower().rings.at(0).stages, 5);
}

TEST(Directives, ThatNothingConsumesAreErrors) {
  struct Directive {
    const char* func;
    void (*apply)(Func&);
    const char* message;
  };
  const Directive directives[] = {
      {"tile0", [](Func& f) { f.align_storage(f.args()[1], 128); }, "nothing consumes a storage layout"},
      {"tile0", [](Func& f) { f.reorder_storage(f.args()[1], f.args()[0]); }, "nothing consumes reorder_storage"},
      {"tile0", [](Func& f) { f.store_in(Halide::MemoryType::Heap); }, "nothing consumes store_in"},
      {"tile0", [](Func& f) { f.never_partition(f.args()[0]); }, "nothing consumes partition"},
      {"sums", [](Func& f) { f.update().atomic(true); }, "nothing consumes atomic"},
      {"tile0", [](Func& f) { f.ring_buffer(5); }, "the depth of the others in its ring"},
      {"tile0", [](Func& f) { f.async(); }, "`async` on a product"},
      {"tile0", [](Func& f) { f.vectorize(f.args()[1]); }, "a serial loop"},
      {"tile0", [](Func& f) { f.unroll(f.args()[0]); }, "a serial loop"},
      {"tile0", [](Func& f) { f.gpu_threads(f.args()[0]); }, "warpgroups on a product alone"},
      {"tile0", [](Func& f) { f.reorder(f.args()[1], f.args()[0]); }, "in that order"},
      {"sums", [](Func& f) { f.split(f.args()[1], f.args()[1], Halide::Var("inner"), 8); }, "one loop each"},
  };
  for (const Directive& directive : directives) {
    ScheduledProduct product;
    Func func = product.func(directive.func);
    directive.apply(func);
    EXPECT_THAT([&] { product.lower(); }, ThrowsMessage<InternalError>(HasSubstr(directive.message)));
  }
}

}  // namespace
}  // namespace tilewright::test_support

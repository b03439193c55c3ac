#include "compiler/language/language.h"

#include "compiler/error.h"
#include "compiler/gradient/gradient.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/signature.h"
#include "tests/fuzz/fuzz.h"

using namespace tilewright;

void fuzz(const std::string& input) try {
  for (const ir::Operator& op : language::check_all({"fuzz.tw", input})) {
    ir::to_string(op);
    ir::signature_of(op);
    ir::to_string(gradient::differentiate(op));
    ir::check_sizes(op, std::vector<int64_t>(op.sizes.size(), plan::kMaxExtent));
  }
} catch (const UserError&) {
  return;
}

#include "compiler/gradient/gradient.h"

#include "compiler/error.h"

namespace tilewright::gradient {

ir::Operator differentiate(const ir::Operator& op) { throw UserError("`" + op.name + "` has no gradient yet"); }

}  // namespace tilewright::gradient

#include "compiler/lowering/kernel.h"

namespace tilewright::lowering {

Halide::Func named_func(const std::string& name) { return Halide::Func(hi::Function(name)); }

Halide::RDom named_domain(const std::vector<std::pair<std::string, Expr>>& loops) {
  std::vector<hi::ReductionVariable> variables;
  variables.reserve(loops.size());
  for (const auto& [name, extent] : loops) variables.push_back({name, 0, extent});
  return {hi::ReductionDomain(variables)};
}

Expr over_domain(const Halide::RDom& domain, const Expr& value) {
  return hi::Call::make(value.type(), kOverDomain, {hi::common_subexpression_elimination(value), domain[0]},
                        hi::Call::PureExtern);
}

void set_loop_extent(Kernel& kernel, const Halide::Func& func, int update, const Halide::RVar& loop,
                     const Expr& extent) {
  const std::string prefix = func.name() + ".s" + std::to_string(update + 1) + ".";
  kernel.loop_extents[prefix + loop.name()] = hi::qualify(prefix, hi::common_subexpression_elimination(extent));
}

}  // namespace tilewright::lowering

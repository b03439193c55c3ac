// The order of the passes.
#include "compiler/backend/backend.h"
#include "compiler/lowering/hardware.h"
#include "compiler/lowering/passes.h"
#include "compiler/tensorize/tensorize.h"

namespace tilewright::backend {
namespace {

using namespace lowering;

Halide::Target halide_target(const Target& target) {
  const Halide::Target base = Halide::get_host_target();
  return target.is_host() ? base
                          : base.with_feature(Halide::Target::CUDA).with_feature(Halide::Target::CUDACapability80);
}

// Halide's own passes, up to a nest whose loops have their bounds.
Stmt build_loop_nest(const Kernel& kernel, const std::vector<hi::Function>& outputs, Environment& env,
                     const Halide::Target& target) {
  Halide::Func(outputs[0]).compute_root().store_root();
  for (auto& [name, function] : env) function.lock_loop_levels();
  hide_selects(env);
  const auto [order, fused_groups] = hi::realization_order(outputs, env);
  bool any_memoized = false;
  Stmt s = hi::schedule_functions(outputs, fused_groups, env, target, any_memoized);
  s = set_loop_extents(s, kernel);
  s = hi::bounds_inference(s, outputs, order, fused_groups, env, {}, target);
  for (size_t i = 0; i < kernel.extents.size(); ++i) {
    s = hi::substitute(kernel.root.name() + ".min." + std::to_string(i), 0, s);
    s = hi::substitute(kernel.root.name() + ".extent." + std::to_string(i), kernel.extents[i], s);
  }
  return s;
}

// And on to one whose Funcs have their storage, and still have coordinates.
Stmt with_storage(Stmt s, const Kernel& kernel, const Environment& env) {
  s = hi::simplify(hi::uniquify_variable_names(s), false);
  s = hi::allocation_bounds_inference(hi::simplify_correlated_differences(s), env, {});
  s = hi::remove_likelies(hi::lower_safe_promises(extract_stores(reveal_selects(s), kernel)));
  return hi::simplify(hi::simplify_correlated_differences(s));
}

// Sets `out.body`.
void lower_into(const Kernel& kernel, const tensorize::Preamble& preamble, Symbols& symbols, LoweredKernel& out) {
  const Target& target = symbols.program().target;
  const std::vector<hi::Function> outputs = {kernel.root.function()};
  Environment env = hi::build_environment(outputs);
  Stmt s = build_loop_nest(kernel, outputs, env, halide_target(target));
  if (kernel.tensor_cores) return tensorize::tensorize(reveal_selects(s), kernel, env, preamble, symbols, out);
  s = hi::split_tuples(privatize_registers(with_storage(s, kernel, env), env), env);
  s = hi::storage_flattening(hi::bound_small_allocations(s), {}, env, Halide::get_host_target());
  s = hi::bound_constant_extent_loops(hi::simplify(s));
  // Only now does that pass bound a CPU's stack. Its kernels have no heap.
  if (target.is_host()) s = hi::bound_small_allocations(s);
  // The GPU's emitter unrolls as it goes, which is much quicker.
  if (target.is_host()) s = hi::unroll_loops(s);
  if (!target.is_host() && kernel.blocks_per_processor > 0) s = peel_last_rounds(s);
  s = hi::simplify(hi::vectorize_loops(s, env));
  s = hi::simplify(flatten_accesses(s, symbols, out.shared));
  s = bind_grid(hi::remove_dead_allocations(s), symbols, out);
  out.body = target.is_host() ? s : bind_threads(s, kernel, symbols, out);
}

// As a part of the kernel `whole`.
Stmt lower_preamble(const Kernel& preamble, Symbols& symbols, LoweredKernel& whole) {
  LoweredKernel part{.threads = preamble.threads, .shared = whole.shared, .tiles = whole.tiles};
  lower_into(preamble, nullptr, symbols, part);
  whole.shared = part.shared;
  const Expr rounds = (preamble.extents[0] * kWarpSize + (preamble.threads - 1)) / preamble.threads;
  return repeat("preamble", hi::simplify(rounds), hi::substitute(kBlockNumber, variable("preamble"), part.body));
}

}  // namespace

LoweredKernel lower(const std::string& name, const Kernel& kernel, Symbols& symbols, const Kernel* preamble) {
  LoweredKernel out{.name = name,
                    .threads = kernel.threads,
                    .cluster = kernel.cluster,
                    .blocks_per_processor = kernel.blocks_per_processor};
  lower_into(kernel, [&] { return preamble ? lower_preamble(*preamble, symbols, out) : Stmt(); }, symbols, out);
  for (const Symbol& symbol : symbols.all()) {
    if (symbol.type.is_handle() || hi::stmt_uses_var(out.body, symbol.name)) out.arguments.push_back(symbol);
  }
  out.aligned = symbols.aligned();
  return out;
}

}  // namespace tilewright::backend

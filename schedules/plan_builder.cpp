#include "schedules/plan_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <sstream>
#include <utility>

#include "compiler/backend/backend.h"
#include "compiler/backend/cuda_tools.h"
#include "compiler/error.h"
#include "compiler/ir/signature.h"
#include "compiler/planning/layout.h"
#include "compiler/planning/narrow_lets.h"
#include "compiler/tensorize/tensorize.h"
#include "schedules/chain/chain_funcs.h"
#include "schedules/intermediates.h"
#include "schedules/product/preamble.h"
#include "schedules/product/product_funcs.h"
#include "schedules/stencil/stencil_funcs.h"
#include "schedules/sweep/sweep_funcs.h"
#include "schedules/tiling/nest_funcs.h"
#include "schedules/tiling/vectors.h"
#include "schedules/workspace.h"

namespace tilewright::schedules {
namespace {

using namespace planning;
using plan::Formula;
using Kind = Formula::Kind;

struct Lowered {
  backend::Kernels kernels;
  std::vector<int64_t> size_multiples;
  std::map<std::string, Formula> stride_conditions;  // By message.
};

// Halide's warnings advise on a target and a schedule that are ours to choose, and not the user's.
class HalideReports final : public Halide::CompileTimeErrorReporter {
  void warning(const char* /*message*/) override {}
  [[noreturn]] void error(const char* message) override { throw InternalError(message); }
};

template <typename Work>
auto with_halide(Work work) {
  static HalideReports reports;
  static std::once_flag is_set;
  std::call_once(is_set, Halide::set_custom_compile_time_error_reporter, &reports);
  return work();
}

std::vector<int64_t> multiples_of(const Program& program, const TiledNest& work) {
  return Vectors(program, work.nest).size_multiples_for(work.tiling);
}

std::vector<int64_t> multiples_of(const Program& program, const TiledProduct& work) {
  std::vector<int64_t> multiples = work.size_multiples;
  if (work.preamble)
    std::ranges::transform(multiples, multiples_of(program, tiled_preamble(work)), multiples.begin(), std::ranges::max);
  return multiples;
}

std::vector<int64_t> multiples_of(const Program& /*program*/, const auto& work) { return work.size_multiples; }

Lowered lower_all(const Program& program, const Launches& launches) {
  Lowered lowered{{}, std::vector<int64_t>(program.sizes.size(), 1), {}};
  std::string prefix = program.source().name;
  std::ranges::replace(prefix, '.', '_');
  bool follows_product = false;
  for (const Launch& launch : launches) {
    const std::vector<int64_t> multiples =
        std::visit([&](const auto& work) { return multiples_of(program, work); }, launch);
    for (size_t i = 0; i < multiples.size(); ++i)
      lowered.size_multiples[i] = std::max(lowered.size_multiples[i], multiples[i]);
    lowering::Symbols symbols(program, multiples);
    lowering::Kernel kernel = std::visit([&](const auto& work) { return schedule(work, symbols); }, launch);
    kernel.admits_successor_at_once = std::exchange(follows_product, kernel.tensor_cores.has_value());
    std::optional<lowering::Kernel> preamble;
    if (const auto* product = std::get_if<TiledProduct>(&launch); product && product->preamble)
      preamble = schedule(tiled_preamble(*product), symbols);
    const std::string name = fmt::format("tw_{}_{}", prefix, lowered.kernels.size());
    lowered.kernels.push_back(backend::lower(name, kernel, symbols, preamble ? &*preamble : nullptr));
    lowered.stride_conditions.insert(symbols.conditions().begin(), symbols.conditions().end());
  }
  return lowered;
}

plan::Condition divisible(Formula value, int64_t divisor, std::string message) {
  return {Formula::binary(Kind::Equal, Formula::binary(Kind::Modulo, std::move(value), Formula::constant(divisor)),
                          Formula::constant(0)),
          std::move(message)};
}

std::vector<plan::Condition> preconditions_of(const Program& program, const Lowered& lowered) {
  std::vector<plan::Condition> conditions;
  for (size_t size = 0; size < program.sizes.size(); ++size) {
    if (const int64_t multiple = lowered.size_multiples[size]; multiple > 1) {
      conditions.push_back(divisible(Formula::leaf(Kind::Size, size), multiple,
                                     fmt::format("{} is a multiple of {}", program.source().sizes[size], multiple)));
    }
  }
  std::map<int, bool> needs_alignment;
  for (const lowering::LoweredKernel& kernel : lowered.kernels) {
    for (const lowering::Symbol& symbol : kernel.arguments) {
      if (symbol.tensor < 0 || program.storage(symbol.tensor).place != Place::Parameter || !program.dense) continue;
      needs_alignment[symbol.tensor] |= kernel.aligned.contains(symbol.tensor);
    }
  }
  for (const auto& [tensor, aligned] : needs_alignment) {
    const std::string& name = program.tensor(tensor).name;
    if (aligned) {
      conditions.push_back(divisible(Formula::leaf(Kind::Address, tensor), lowering::kVectorBytes,
                                     fmt::format("{} starts at a multiple of {} bytes", name, lowering::kVectorBytes)));
    }
    const std::vector<ir::Expr> shape = unit_shape(program, tensor);
    Formula stride = Formula::constant(1);
    for (size_t axis = shape.size(); axis-- > 0;) {
      conditions.push_back({Formula::binary(Kind::Equal, Formula::leaf(Kind::Stride, tensor, axis), stride),
                            (program.takes_views ? "the last axis of " : "") + name + " is contiguous"});
      if (program.takes_views) break;
      stride = Formula::binary(Kind::Multiply, stride, ir::to_formula(shape[axis]));
    }
  }
  for (const auto& [message, holds] : lowered.stride_conditions) conditions.push_back({holds, message});
  return conditions;
}

std::vector<std::vector<int>> temporaries_used(const Program& program, const Lowered& lowered) {
  std::vector<std::vector<int>> uses;
  for (const lowering::LoweredKernel& kernel : lowered.kernels) {
    auto& tensors = uses.emplace_back();
    for (const lowering::Symbol& symbol : kernel.arguments) {
      if (symbol.tensor >= 0 && program.storage(symbol.tensor).place == Place::Workspace)
        tensors.push_back(symbol.tensor);
    }
  }
  return uses;
}

Compiled build(const Program& program, const Launches& launches, backend::Kernels* kernels) {
  const Lowered lowered = lower_all(program, launches);
  if (kernels) *kernels = lowered.kernels;
  const bool is_host = program.target.is_host();
  Compiled compiled;
  backend::Assembled assembled;
  if (!is_host) {
    compiled.code.ptx = backend::gpu_ptx(lowered.kernels, program.target);
    assembled = backend::assemble(compiled.code.ptx, program.target);
    compiled.slowdowns = assembled.slowdowns;
  }
  compiled.code.binary = is_host ? backend::host_shared_object(lowered.kernels) : assembled.cubin;

  const Workspace workspace = lay_out_workspace(program, temporaries_used(program, lowered));
  compiled.plan = {preconditions_of(program, lowered), lowered.size_multiples, workspace.bytes, {}};
  for (const lowering::LoweredKernel& kernel : lowered.kernels) {
    plan::Launch& launch =
        compiled.plan.launches.emplace_back(plan::Launch{.entry = is_host ? backend::host_entry(kernel) : kernel.name,
                                                         .blocks = kernel.blocks,
                                                         .threads = kernel.threads,
                                                         .cluster = kernel.cluster,
                                                         .shared_bytes = kernel.shared.bytes,
                                                         .overlap = program.target.capability >= 90,
                                                         .registers = assembled.kernels[kernel.name].registers,
                                                         .spill_bytes = assembled.kernels[kernel.name].spill_bytes});
    for (const lowering::Symbol& symbol : kernel.arguments) {
      plan::Argument& argument = launch.arguments.emplace_back(symbol.argument);
      if (symbol.tensor < 0) continue;
      const auto place = workspace.offsets.find(symbol.tensor);
      argument.pointer = place == workspace.offsets.end() ? plan::Pointer{symbol.tensor, {}}
                                                          : plan::Pointer{plan::Pointer::kWorkspace, place->second};
      const int let = planning::let_rounded_in(program, symbol.tensor).value_or(symbol.tensor);
      const bool is_padded = program.storage(symbol.tensor).row_multiple > 1;
      if (place == workspace.offsets.end() || is_padded || !holds_its_source_value(program, let)) continue;
      std::erase_if(compiled.intermediates, [&](const Intermediate& earlier) { return earlier.tensor == let; });
      compiled.intermediates.push_back(
          {let, static_cast<int>(compiled.plan.launches.size()) - 1, static_cast<int>(launch.arguments.size()) - 1});
      if (let != symbol.tensor) compiled.intermediates.back().rounded_to = program.tensor(symbol.tensor).type;
    }
  }
  return compiled;
}

std::string text_of(const Program& program, const backend::Kernels& kernels, Stage stage) {
  const bool is_host = program.target.is_host();
  if (stage == Stage::Llvm) return is_host ? backend::host_llvm(kernels) : backend::gpu_llvm(kernels, program.target);
  if (stage == Stage::Ptx) return backend::gpu_ptx(kernels, program.target);
  std::ostringstream text;
  for (const lowering::LoweredKernel& kernel : kernels) {
    text << fmt::format("kernel {}: {} threads, cluster of {}, {} bytes of shared memory\n", kernel.name,
                        kernel.threads, kernel.cluster, kernel.shared.bytes);
    if (stage == Stage::Stmt) text << kernel.body;
    if (stage == Stage::Tiles) text << (kernel.tiles ? to_string(*kernel.tiles) : "no tensor cores\n");
    text << '\n';
  }
  return text.str();
}

}  // namespace

Compiled compile(const Program& program, const Launches& launches, backend::Kernels* kernels) {
  return with_halide([&] { return build(program, launches, kernels); });
}

std::vector<int64_t> workspace_held(const Program& program, const Launches& launches, const SizePoint& point) {
  // Only lowering tells which temporaries a kernel touches, and most operators have none.
  bool has_temporaries = false;
  for (int id = 0; id < program.tensor_count(); ++id) has_temporaries |= program.storage(id).place == Place::Workspace;
  if (!has_temporaries) return std::vector<int64_t>(launches.size());
  return live_bytes(program, with_halide([&] { return temporaries_used(program, lower_all(program, launches)); }),
                    point);
}

std::string emit(const Program& program, const Launches& launches, Stage stage) {
  if (program.target.is_host() && (stage == Stage::Ptx || stage == Stage::Cubin)) {
    throw UserError(
        "the target is host, which has neither PTX nor a cubin; add --target sm_90a, or emit ir, stmt or llvm");
  }
  if (stage == Stage::Cubin) return compile(program, launches, nullptr).code.binary;
  return with_halide([&] { return text_of(program, lower_all(program, launches).kernels, stage); });
}

}  // namespace tilewright::schedules

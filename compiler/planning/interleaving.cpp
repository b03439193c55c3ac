#include "compiler/planning/interleaving.h"

#include <algorithm>

#include "compiler/planning/algebra.h"

namespace tilewright::planning {

bool can_interleave(const Program& program, const Nest& written) {
  return std::ranges::all_of(written.phases[0].stores, [&](const Store& store) {
    return store.mode == Store::Mode::Set && !is_packed(program.tensor(store.tensor).type) &&
           !program.is_shared(store.tensor) &&
           std::ranges::none_of(joined(store.indices, {store.guard}), ir::has_reduction);
  });
}

Nest interleave(Program& program, Nest& product, const Interleaving& interleaving) {
  std::vector<ir::Expr> shape = extents_of(product.rows);
  std::vector<ir::Expr> at = indices_of(product.rows);
  for (; shape.size() > plan::kMaxRank; shape.erase(shape.begin()), at.erase(at.begin())) {
    at[1] = at[0] * shape[1] + at[1];
    shape[1] = shape[0] * shape[1];
  }
  Nest dealing = interleaving.written;
  for (size_t i = 0; i < dealing.phases[0].stores.size(); ++i) {
    Store& store = product.phases[0].stores[i];
    const int tiles = program.add_temporary("residues", program.tensor(store.tensor).type, shape);
    store = {tiles, at, store.value};
    dealing.phases[0].stores[i].value = ir::substitute(program.read(tiles, at), interleaving.places);
  }
  return dealing;
}

}  // namespace tilewright::planning

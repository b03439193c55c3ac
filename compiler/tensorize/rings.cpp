#include "compiler/tensorize/definitions.h"
#include "compiler/tensorize/passes.h"

namespace tilewright::tensorize {
namespace {

void form_rings_in(TileProgram& program, Operations& operations) {
  std::vector<std::string> waiting;
  for (const Operation& operation : operations) {
    if (const Load* load = operation.as<Load>()) waiting.push_back(load->tile);
  }
  std::erase_if(operations, [](const Operation& operation) { return operation.as<Load>() != nullptr; });

  Operations result;
  for (Operation& operation : operations) {
    const std::set<std::string> reads = uses_of(operation).reads;
    const auto is_needed = [&](const std::string& name) { return reads.contains(name); };
    if (std::ranges::any_of(waiting, is_needed)) {
      const int number = static_cast<int>(program.rings.size());
      Ring& ring = program.rings.emplace_back();
      // Computed vectors join the first ring, so that the loading warp waits for memory once. Before Hopper, so does
      // everything: the whole block meets for each ring.
      std::erase_if(waiting, [&](const std::string& name) {
        SharedTile& tile = program.shared(name);
        if (!is_needed(name) && !tile.value.defined() && program.is_hopper) return false;
        if (!ring.tiles.empty() && tile.stages != ring.stages) refuse(name, "the depth of the others in its ring");
        tile.ring = number;
        ring.stages = tile.stages;
        ring.tiles.push_back(name);
        return true;
      });
      result.emplace_back(Acquire{number});
    }
    if (Loop* loop = operation.as<Loop>()) form_rings_in(program, loop->body);
    result.push_back(std::move(operation));
  }
  operations = std::move(result);
}

}  // namespace

void form_rings(TileProgram& program) { form_rings_in(program, program.body); }

}  // namespace tilewright::tensorize

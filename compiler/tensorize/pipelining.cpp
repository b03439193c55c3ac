// The passes that decide when each product starts.
#include "compiler/tensorize/definitions.h"
#include "compiler/tensorize/passes.h"

namespace tilewright::tensorize {
namespace {

bool is_load(const Operation& operation) { return operation.as<Load>() || operation.as<Acquire>(); }
bool is_mma(const Operation& operation) { return operation.as<Mma>() != nullptr; }

void overwrite_in(Operations& operations, bool across_loops, bool can_overwrite) {
  for (auto own = operations.begin(); own != operations.end(); ++own) {
    if (Loop* loop = own->as<Loop>()) overwrite_in(loop->body, across_loops, can_overwrite);
    const Map* clear = own->as<Map>();
    if (!clear || !std::ranges::all_of(clear->values, hi::is_const_zero)) continue;
    const auto next = std::find_if_not(own + 1, operations.end(), is_load);
    if (next == operations.end() || uses_of(*next).writes.count(clear->targets[0]) == 0) continue;
    Loop* loop = next->as<Loop>();
    if (loop ? !across_loops : !can_overwrite) continue;
    Operation& product = loop ? loop->body.back() : *next;
    if (!is_mma(product) || (loop && !std::all_of(loop->body.begin(), loop->body.end() - 1, is_load))) continue;
    product.as<Mma>()->overwrites = can_overwrite;
    if (loop) {
      if (can_overwrite) product.as<Mma>()->only_first_of = loop->slice;
      // Or the last task's sums would keep their registers all through its stores.
      loop->before.emplace_back(can_overwrite ? Map{clear->targets, std::vector<Expr>(clear->targets.size())} : *clear);
      loop->otherwise.push_back(*own);
    }
    own = operations.erase(own);
  }
}

// The lower, the sooner. What a late product reads is written last, since that must wait for the one before it.
int urgency(const Operations& body, const Operation& operation) {
  if (operation.as<Load>()) return 0;
  if (const Mma* mma = operation.as<Mma>()) return mma->overwrites ? 1 : 4;
  const auto is_fed = [&](const Operation& other) {
    const Mma* mma = other.as<Mma>();
    return mma && !mma->overwrites && uses_of(other).conflicts_with({{}, uses_of(operation).writes});
  };
  return std::ranges::any_of(body, is_fed) ? 3 : 2;
}

void order(Operations& body) {
  struct Item {
    Operation operation;
    Uses uses;
    int urgency;
  };
  std::vector<Item> waiting;
  for (const Operation& operation : body) waiting.push_back({operation, uses_of(operation), urgency(body, operation)});
  body.clear();
  while (!waiting.empty()) {
    auto best = waiting.begin();
    for (auto item = best + 1; item != waiting.end(); ++item) {
      const auto holds_back = [&](const Item& earlier) { return earlier.uses.conflicts_with(item->uses); };
      if (item->urgency < best->urgency && std::none_of(waiting.begin(), item, holds_back)) best = item;
    }
    body.push_back(std::move(best->operation));
    waiting.erase(best);
  }
}

void cut_in(const TileProgram& program, Operations& body) {
  Operations result;
  for (const Operation& operation : body) {
    const Mma* whole = operation.as<Mma>();
    if (!whole) {
      result.push_back(operation);
      continue;
    }
    std::set<std::string> operands;
    for (const Mma::Product& product : whole->products) operands.insert(product.rows.tile);
    const int deep = program.fragment_depth();
    Mma piece = *whole;
    piece.depth =
        deep * chunk_length(whole->depth / deep, program.fragments() * static_cast<int>(operands.size()), whole->lags);
    for (; piece.first < whole->depth; piece.first += piece.depth, piece.overwrites = false) result.emplace_back(piece);
  }
  body = std::move(result);
}

// From [lead, rest, tail] to: [lead, rest], then [lead, the last slice's tail, rest] for each other slice, then [tail].
void rotate(const TileProgram& program, Loop& loop) {
  Operations& body = loop.body;
  const auto lags = [](const Operation& operation) { return is_mma(operation) && operation.as<Mma>()->lags; };
  const auto rest = std::ranges::find_if(body, [&](const Operation& op) { return !is_load(op) && !is_mma(op); });
  auto tail = std::find_if(rest, body.end(), lags);
  if (tail == body.end()) return;
  if (is_load(tail[-1])) --tail;
  if (std::none_of(body.begin(), rest, is_mma) ||
      !std::all_of(tail, body.end(), [&](const Operation& op) { return is_load(op) || lags(op); })) {
    refuse(loop.slice, "products that lead, and those that lag at the end");
  }
  loop.first = 1;
  loop.before.assign(body.begin(), tail);
  for (auto late = tail; late != body.end(); ++late) {
    is_mma(*late) ? late->as<Mma>()->is_late = true : late->as<Acquire>()->is_late = true;
    loop.after.push_back(*late);
    for (auto lead = body.begin(); lead != rest && is_mma(*late); ++lead) {
      const Acquire* acquire = lead->as<Acquire>();
      if (acquire && program.rings_read(*late).contains(acquire->ring)) late->as<Mma>()->earlier.insert(acquire->ring);
    }
  }
  std::rotate(rest, tail, body.end());
}

// Around each run of products. A warpgroup waits for its first operands before it asks for the tensor cores.
void add_ping_pong(Operations& body) {
  Operations result;
  bool is_open = false;
  for (const Operation& operation : body) {
    const bool continues = is_mma(operation) || (is_open && is_load(operation));
    if (continues != is_open) result.emplace_back(PingPong{continues});
    is_open = continues;
    result.push_back(operation);
  }
  if (is_open) result.emplace_back(PingPong{false});
  body = std::move(result);
}

}  // namespace

void overwrite_cleared_sums(TileProgram& program) {
  overwrite_in(program.body, program.is_hopper, program.engine() == Engine::Fragments);
}

void order_operations(TileProgram& program) {
  for_each_operation<Loop>(program.body, [](Loop& loop) { order(loop.body); });
}

void cut_converted_products(TileProgram& program) {
  if (program.converts() && !is_narrow_float(program.directives.operand_type))
    for_each_operation<Loop>(program.body, [&](Loop& loop) { cut_in(program, loop.body); });
}

void overlap_slices(TileProgram& program) {
  for_each_operation<Loop>(program.body, [&](Loop& loop) {
    rotate(program, loop);
    if (program.directives.ping_pong) add_ping_pong(loop.body);
  });
}

}  // namespace tilewright::tensorize

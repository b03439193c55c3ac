#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>

#include "compiler/lowering/values.h"
#include "compiler/tensorize/tensorize.h"
#include "compiler/tensorize/tile_program.h"

namespace tilewright::tensorize {
namespace {

template <typename Printable>
std::string text_of(const Printable& value) {
  std::ostringstream text;
  text << value;
  return text.str();
}

std::string text_of(const std::vector<Expr>& values) {
  std::vector<std::string> texts;
  for (const Expr& value : values) texts.push_back(value.defined() ? text_of(value) : "anything");
  return fmt::format("{}", fmt::join(texts, ", "));
}

class Printer {
 public:
  std::string print(const TileProgram& program) {
    line("{} rows over {} warpgroups; clusters of {} parts by {} that multicast", program.rows, program.warpgroups,
         program.parts.blocks, program.multicast.blocks);
    for (size_t ring = 0; ring < program.rings.size(); ++ring) {
      line("ring {}: {} stages", ring, program.rings[ring].stages);
      for (const std::string& name : program.rings[ring].tiles) print(program.shared(name));
    }
    for (const auto& [name, tile] : program.registers)
      line("registers {}: {}[{} x {}]", name, text_of(tile.type), program.rows, std::max(tile.columns, 1));
    for (const auto& [name, extent] : program.grid) line("tasks {} < {}", name, text_of(extent));
    print(program.body);
    return text_;
  }

  void operator()(const Define& op) { line("define {} = {}", op.name, text_of(op.value)); }
  void operator()(const Load& op) { line("load {}", op.tile); }
  void operator()(const Acquire& op) { line("acquire ring {}{}", op.ring, lateness(op.is_late)); }
  void operator()(const Release& op) {
    line("release ring {}{}{}", op.ring, op.is_earlier ? ", the slot before" : "",
         op.unless_first_of.empty() ? "" : ", after the first slice");
  }
  void operator()(const Mma& op) {
    for (const Mma::Product& product : op.products) {
      line("mma {} {} {} x {}, depth {}..{}{}{}", product.sums,
           op.overwrites ? op.only_first_of.empty() ? "=" : "=, then +=" : "+=", product.rows.tile,
           product.columns.tile, op.first, op.first + op.depth, part(op.fragment), lateness(op.is_late));
    }
  }
  void operator()(const Map& op) {
    line("map {} = {}{}", fmt::join(op.targets, ", "), text_of(op.values), part(op.fragment));
  }
  void operator()(const Reduce& op) { line("reduce {} = {}", fmt::join(op.targets, ", "), text_of(op.updates)); }
  void operator()(const Combine& op) { line("combine {}", fmt::join(op.targets, ", ")); }
  void operator()(const Wait& op) { line("wait until {} run", op.pending); }
  void operator()(const PingPong& op) { line("ping-pong {}", op.begins ? "wait" : "signal"); }
  void operator()(const Store& op) {
    for (const Access& write : op.writes) {
      line("store ({}) {}[{}] = {}", kStoreRoutes[op.route], write.tensor, text_of(write.coordinates),
           text_of(write.value));
    }
  }
  void operator()(const Loop& op) {
    section("first", op.before);
    section(fmt::format("loop {} from {} below {}", op.slice, op.first, text_of(op.count)), op.body);
    section("last", op.after);
    section("without any slice", op.otherwise);
  }

 private:
  static std::string part(int fragment) {
    return fragment == kAllFragments ? "" : fmt::format(", fragment {}", fragment);
  }
  static const char* lateness(bool is_late) { return is_late ? ", of the slice before" : ""; }

  template <typename... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_ += indent_ + fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }

  void print(const SharedTile& tile) {
    if (tile.load.is_by_threads()) {
      return line("  {}: {}[{} x {}] {} by threads, {} at a time: {}", tile.name, name_of(tile.type), tile.lines,
                  tile.length, tile.load.route == TileLoad::Vectors ? "copied" : "computed", tile.load.width,
                  text_of(lowering::shared_once(tile.element)));
    }
    line("  {}: {}[{} x {}] {}{}{}{}", tile.name, name_of(tile.type), tile.lines, tile.length,
         tile.value.defined() ? "= " + text_of(tile.value)
                              : (tile.load.pixels.empty() ? "from [" : "windows from [") + text_of(tile.origin) + "]",
         tile.is_gathered() ? fmt::format(", in runs of {}", tile.run) : "", tile.is_multicast ? ", multicast" : "",
         tile.is_live.defined() ? ", where " + text_of(tile.is_live) : "");
  }

  void print(const Operations& operations) {
    for (const Operation& operation : operations) operation.accept(*this);
  }

  void section(const std::string& title, const Operations& operations) {
    if (operations.empty()) return;
    line("{}:", title);
    indent_ += "  ";
    print(operations);
    indent_.resize(indent_.size() - 2);
  }

  std::string text_;
  std::string indent_;
};

}  // namespace

std::string to_string(const TileProgram& program) { return Printer().print(program); }

}  // namespace tilewright::tensorize

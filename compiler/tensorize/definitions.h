// Halide's loop nest, read as definitions of whole tiles within the loops that order them.
#pragma once

#include "compiler/tensorize/tile_program.h"

namespace tilewright::tensorize {

// One stage of a Func, in terms of kRow, kColumn and kDepth. A Func's first two arguments are its rows and columns.
struct Definition {
  std::string func;
  std::vector<Expr> origin;  // Its arguments at the tile's first element.
  std::vector<Expr> values;
  int rows = 1;
  int columns = 1;
  int reduced = 1;     // The extent of the loop that it sums over: kDepth, or kColumn if it has but one column.
  int warpgroups = 0;  // That share the rows, where the schedule says so.
};

class NestReader {
 public:
  explicit NestReader(const Kernel& kernel) : kernel_(kernel) {}
  virtual ~NestReader() = default;

  // Throws for a loop that nothing consumes.
  void read(const Stmt& s);

 protected:
  virtual void on_block_loop(const std::string& func, const std::string& name, const Expr& extent) = 0;
  // One of Kernel::loop_extents, in which other Funcs are computed. `read_body` goes on into it.
  virtual void on_slice_loop(const std::string& name, const Expr& extent, const std::function<void()>& read_body) = 0;
  virtual void on_definition(const Definition& definition) = 0;

  const Kernel& kernel_;

 private:
  struct TileLoop {
    std::string name;
    Expr min;
    int extent;
    bool is_over_warpgroups;
  };

  // In terms of loops and arguments alone.
  Expr closed(const Expr& expr) const;
  void read_loop(const hi::For* op);
  void read_definition(const hi::Provide* op);

  std::map<std::string, Expr> lets_;
  hi::Scope<hi::Interval> blocks_;  // The ranges of the loops over blocks.
  std::vector<std::string> producers_;
  std::vector<TileLoop> tile_loops_;
};

[[noreturn]] void refuse(const std::string& name, const std::string& expected);
int constant_extent(const std::string& name, const Expr& extent);

}  // namespace tilewright::tensorize

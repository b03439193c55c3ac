// Expressions of tiles and tensors, evaluated by the threads that hold their elements.
#pragma once

#include "compiler/tensorize/fragments.h"

namespace tilewright::tensorize {

class Elements {
 public:
  // `width` neighbouring elements from (row, column) of the tile on.
  struct Run {
    Expr row;
    Expr column;
    int width;
    bool along_rows;
  };
  // By tile, its values along a run.
  using Inputs = std::map<std::string, Expr>;
  struct Place {
    Run run;
    Inputs inputs;
  };

  Elements(const TileProgram& program, const Fragments& fragments, Symbols& symbols, SharedMemory& shared)
      : program_(program), fragments_(fragments), symbols_(symbols), shared_(shared) {}

  // The element of a run that `at` is at.
  static constexpr const char* kElement = "element";
  static Expr element() { return variable(kElement); }
  // `body` for all elements of a run at once, with its accesses to tensors as wide as they can be.
  Stmt at(const Place& place, const Stmt& body) const;

  // A thread's four elements in eight columns make two pairs, of neighbouring columns or of its two rows.
  Place pair(const Expr& fragment, const Expr& pair, bool along_rows, const std::vector<Expr>& values) const;
  // A thread's rows are numbered through its fragments.
  Place row(const Expr& number, const std::vector<Expr>& values) const;

  Stmt map(const Map& op) const;
  Stmt reduce(const Reduce& op) const;
  Stmt combine(const Combine& op) const;

 private:
  // `index` gives a run's registers among a fragment's.
  Inputs inputs_of(const std::vector<Expr>& values, const Run& run, const Expr& fragment, const Expr& lower,
                   const Expr& index) const;
  // Evaluates all values at a place before it sets any target, from its element `first` on.
  Stmt assign(const Place& place, const std::vector<std::string>& targets, const std::vector<Expr>& values,
              const Expr& first) const;
  Stmt map_all(const std::vector<std::string>& targets, const std::vector<Expr>& values,
               int only = kAllFragments) const;
  Stmt map_either(const std::string& target, const hi::Call& paths) const;
  Stmt for_rows(const Stmt& body) const;

  const TileProgram& program_;
  const Fragments& fragments_;
  Symbols& symbols_;
  SharedMemory& shared_;
};

}  // namespace tilewright::tensorize

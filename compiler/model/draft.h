// A model on its way to pieces, and how its statements depend on each other.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "compiler/planning/program.h"

namespace tilewright::model {

// Of one weight that is held twice, to save a launch or a copy in each call.
inline constexpr double kMaxCopiedWeightBytes = 32 << 20;

struct Draft {
  explicit Draft(const Problem& problem);  // Which must outlive it.

  const ir::Tensor& tensor(int id) const { return program.tensor(id); }
  double elements_at(int tensor, const SizePoint& sizes) const;
  double elements(int tensor) const { return elements_at(tensor, largest); }
  double bytes(int tensor) const { return elements(tensor) * bits_of(this->tensor(tensor).type) / 8; }
  // Appends `let name[over] = value`, with indices of its own, and gives the read of it.
  ir::Expr add_let(const std::string& name, ElementType type, const std::vector<ir::Loop>& over, const ir::Expr& value);

  // Its ranges are unlimited, since a call may leave the tuned ones. Fixed sizes are numbers.
  planning::Program program;
  SizePoint smallest;
  SizePoint largest;
  ir::Statements statements;
  std::set<int> pinned;  // Lets that are stored however cheap they are to write out.
};

// Nested sums of factors that vary along different indices: a product of matrices or vectors, or a convolution.
struct Product {
  ir::Expr sum;
  std::vector<ir::Loop> depth;    // Outermost first.
  std::vector<ir::Expr> factors;  // Those that read a tensor along the depth.
};

std::optional<Product> first_product(const ir::Expr& value);

// It describes the statements as they were when it was made. Statements go by their positions.
struct Flow {
  explicit Flow(const Draft& draft);

  // A let that one definition writes, and that so never changes.
  bool is_value(int tensor) const { return knows(tensor) && definitions[tensor] >= 0; }
  bool is_settled(int tensor) const { return is_value(tensor) || (knows(tensor) && first_writes[tensor] < 0); }
  bool knows(int tensor) const { return tensor < std::ssize(definitions); }
  // Whether it is made of literals, indices and constant tensors.
  bool is_constant(const ir::Expr& expr) const;
  bool has_weights(const Product& product) const;

  // By tensor.
  std::vector<std::vector<int>> readers;
  std::vector<int> first_writes;  // Or -1.
  std::vector<int> definitions;   // Of a value; else -1.
  std::vector<bool> constants;    // The `const` parameters, and the values that can be prepared from them.
  // By statement.
  std::vector<std::set<int>> sources;
  std::vector<std::optional<Product>> products;  // The first that it has.
};

// The narrowest type that is known to hold it.
ElementType exact_type(const Draft& draft, const ir::Expr& expr, int depth = 0);

bool is_unit(const ir::Expr& extent);
bool has_size(const ir::Expr& root);
// The loop that `expr` is the index of, or null.
const ir::Loop* loop_of(const std::vector<ir::Loop>& loops, const ir::Expr& expr);
// The `r` of `r / 64` and `r % 64`, where the inner axis has that extent; else null.
ir::Expr joined_index(const ir::Expr& outer, const ir::Expr& inner, const ir::Expr& extent);
// Whether the turns of `loops` read each element once, each at its own indices in some order.
bool is_elementwise(const Draft& draft, const ir::Expr& read, const std::vector<ir::Loop>& loops);
// Whether it is a `for` that only assigns, each turn to an element of its own.
bool is_placed_store(const ir::Statement& statement);

}  // namespace tilewright::model

// How a tensor's elements hold the values of a tile.
#pragma once

#include <algorithm>
#include <vector>

#include "runtime/plan/element_type.h"

namespace tilewright {

// Along one axis the values fall into cells, which all have the same layout. GPTQ's cell is one i32, with eight codes
// at the places 0, 4, 8 and so on. That of a block's scale is one float, which is at place 0 for each of 128 values.
struct Packing {
  // What a code stands for. `Whole` is the element itself, and `Exponent` is 2^(code - 127).
  enum Coding { Whole, Unsigned, Signed, E2M1, E4M3, E5M2, Exponent, Table };

  Coding coding = Whole;
  int bits = 0;                   // Of a code, which lies within one byte.
  bool is_along_line = true;      // Whether cells run along the contiguous axis.
  int elements = 1;               // Of a cell.
  std::vector<int> places = {0};  // Each value's first bit, counted through its cell's elements.

  bool operator==(const Packing&) const = default;

  int period() const { return static_cast<int>(places.size()); }
  bool is_shared() const { return std::ranges::count(places, places[0]) == period(); }
  bool is_integer() const { return coding == Unsigned || coding == Signed; }
  // The lines, and the elements in a line, that hold so many values.
  int lines(int values) const { return is_along_line ? values : elements_for(values); }
  int length(int values) const { return is_along_line ? elements_for(values) : values; }

  // The bits from one code to the next along a line, where that is an even step of at most a byte. Otherwise 0.
  int pitch(ElementType element) const {
    const int step = elements * bits_of(element) / period();
    if ((!is_along_line && period() > 1) || step > 8 || step < bits || 8 % step != 0) return 0;
    std::vector<int> sorted = places;
    std::ranges::sort(sorted);
    for (int i = 0; i < period(); ++i) {
      if (sorted[i] != sorted[0] + i * step || sorted[0] + bits > step) return 0;
    }
    return step;
  }

  // Each element by itself.
  static Packing of(ElementType type) {
    const int bits = bits_of(type);
    if (bits > 8) return {};
    if (type == ElementType::I8 || type == ElementType::I4) return {Signed, bits};
    if (!is_float(type)) return {Unsigned, bits};
    return {bits == 4 ? E2M1 : type == ElementType::F8E4M3 ? E4M3 : E5M2, bits};
  }

 private:
  int elements_for(int values) const { return (values + period() - 1) / period() * elements; }
};

// A warp holds a table in one register, an entry in each thread.
inline constexpr int kMostTableBits = 5;

}  // namespace tilewright

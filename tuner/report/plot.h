// Plots as inline SVG.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilewright::tuner {

std::string escape_html(std::string_view text);

struct Plot {
  struct Axis {
    std::string label;
    enum class Scale { Linear, Integers, Log2, Log10 } scale = Scale::Linear;
  };

  struct Point {
    double x = 0;
    double y = 0;
    std::string note;  // Shown under the pointer.
  };

  struct Series {
    std::string name;
    enum class Style { LineWithDots, Line, Dots, FaintDots } style = Style::LineWithDots;
    std::vector<Point> points;
  };

  // A shaded stretch of the x axis.
  struct Band {
    double from = 0;
    double to = 0;
    std::string label;
    std::string note;
  };

  std::string title;
  Axis x;
  Axis y;
  std::vector<Series> series;
  std::vector<Band> bands;

  // Empty where there is nothing to draw.
  std::string svg() const;
};

}  // namespace tilewright::tuner

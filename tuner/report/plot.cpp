#include "tuner/report/plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace tilewright::tuner {
namespace {

using Scale = decltype(Plot::Axis::scale);
using Style = decltype(Plot::Series::style);

constexpr double kWidth = 560;
constexpr double kHeight = 360;
constexpr double kLeft = 64;
constexpr double kRight = kWidth - 18;
constexpr double kTop = 58;
constexpr double kBottom = kHeight - 46;
constexpr double kMaxTicks = 8;
// Distinct to the colour-blind too.
constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"};

// Maps values to pixels.
class Ruler {
 public:
  Ruler(Scale scale, const std::vector<double>& values, double from, double to) : scale_(scale), from_(from), to_(to) {
    low_ = transform(std::ranges::min(values));
    high_ = transform(std::ranges::max(values));
    if (scale == Scale::Linear) low_ = std::min(low_, 0.0);
    const double margin = high_ > low_ ? (high_ - low_) * 0.05 : 0.5;
    if (scale != Scale::Linear) low_ -= margin;
    high_ += margin;
  }

  double pixel(double value) const {
    return std::lerp(from_, to_, std::clamp((transform(value) - low_) / (high_ - low_), 0.0, 1.0));
  }

  std::vector<double> ticks() const {
    std::vector<double> ticks = is_log() ? log_ticks() : std::vector<double>();
    if (ticks.size() >= 3) return ticks;
    ticks.clear();
    const double low = is_log() ? std::exp2(low_) : low_;
    const double high = is_log() ? std::exp2(high_) : high_;
    const double least_step = std::max((high - low) / (kMaxTicks - 2), scale_ == Scale::Integers ? 1.0 : 0.0);
    const double decade = std::pow(10, std::floor(std::log10(least_step)));
    double step = 10 * decade;
    for (double factor : {5, 2, 1}) step = factor * decade >= least_step ? factor * decade : step;
    for (auto i = static_cast<int64_t>(std::ceil(low / step)); i * step <= high; ++i) ticks.push_back(i * step);
    return ticks;
  }

 private:
  bool is_log() const { return scale_ == Scale::Log2 || scale_ == Scale::Log10; }
  double transform(double value) const { return is_log() ? std::log2(std::max(value, 1e-9)) : value; }

  std::vector<double> log_ticks() const {
    const double base = scale_ == Scale::Log2 ? 2 : 10;
    const double span = (high_ - low_) / std::log2(base);
    const int step = static_cast<int>(std::ceil(span / kMaxTicks));
    const std::vector<double> factors = base == 10 && span < 3 ? std::vector{1.0, 2.0, 5.0} : std::vector{1.0};
    std::vector<double> ticks;
    for (int power = static_cast<int>(std::floor(low_ / std::log2(base) / step)) * step;
         power * std::log2(base) <= high_; power += step) {
      for (double factor : factors) {
        const double tick = factor * std::pow(base, power);
        if (transform(tick) >= low_ && transform(tick) <= high_) ticks.push_back(tick);
      }
    }
    return ticks;
  }

  Scale scale_;
  double from_;
  double to_;
  double low_;
  double high_;
};

std::string text(double x, double y, std::string_view content, std::string_view attributes) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" {}>{}</text>)", x, y, attributes, escape_html(content));
}

std::string grid_line(double x1, double y1, double x2, double y2) {
  return fmt::format(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="#ddd"/>)", x1, y1, x2, y2);
}

std::string axes(const Plot& plot, const Ruler& x, const Ruler& y) {
  std::string svg;
  for (double tick : x.ticks()) {
    svg += grid_line(x.pixel(tick), kTop, x.pixel(tick), kBottom);
    svg += text(x.pixel(tick), kBottom + 16, fmt::format("{:.7g}", tick), R"(text-anchor="middle")");
  }
  for (double tick : y.ticks()) {
    svg += grid_line(kLeft, y.pixel(tick), kRight, y.pixel(tick));
    svg += text(kLeft - 6, y.pixel(tick) + 4, fmt::format("{:.6g}", tick), R"(text-anchor="end")");
  }
  svg += fmt::format(R"(<path d="M{} {}V{}H{}" fill="none" stroke="#555"/>)", kLeft, kTop, kBottom, kRight);
  svg += text((kLeft + kRight) / 2, kHeight - 10, plot.x.label, R"(text-anchor="middle")");
  return svg + text(-(kTop + kBottom) / 2, 14, plot.y.label, R"svg(text-anchor="middle" transform="rotate(-90)")svg");
}

std::string bands(const Plot& plot, const Ruler& x) {
  std::string svg;
  for (size_t i = 0; i < plot.bands.size(); ++i) {
    const Plot::Band& band = plot.bands[i];
    const double left = x.pixel(band.from);
    const double width = x.pixel(band.to) - left;
    svg += fmt::format(R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" fill="{}"><title>{}</title></rect>)", left,
                       kTop, width, kBottom - kTop, i % 2 == 0 ? "#e6eef6" : "#f8f8f4", escape_html(band.note));
    if (width >= 6.0 * band.label.size())
      svg += text(left + width / 2, kTop + 12, band.label, R"(text-anchor="middle" font-size="10")");
  }
  return svg;
}

std::string marks(const Plot::Series& series, const char* colour, const Ruler& x, const Ruler& y) {
  std::string svg;
  if (series.style == Style::Line || series.style == Style::LineWithDots) {
    svg += fmt::format(R"(<polyline fill="none" stroke="{}" stroke-width="2" points=")", colour);
    for (const Plot::Point& point : series.points)
      svg += fmt::format("{:.1f},{:.1f} ", x.pixel(point.x), y.pixel(point.y));
    svg += R"("/>)";
  }
  if (series.style == Style::Line) return svg;
  const bool is_faint = series.style == Style::FaintDots;
  svg += fmt::format(R"(<g fill="{}" fill-opacity="{}">)", colour, is_faint ? 0.4 : 1);
  for (const Plot::Point& point : series.points) {
    svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}"><title>{}</title></circle>)", x.pixel(point.x),
                       y.pixel(point.y), is_faint ? 2.5 : 3.5, escape_html(point.note));
  }
  return svg + "</g>";
}

}  // namespace

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (char c : text) {
    const bool is_special = std::string_view("&<>\"'").find(c) != std::string_view::npos;
    escaped += is_special ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return escaped;
}

std::string Plot::svg() const {
  std::vector<double> xs;
  std::vector<double> ys;
  for (const Series& one : series) {
    for (const Point& point : one.points) {
      if (!std::isfinite(point.x) || !std::isfinite(point.y)) return "";
      xs.push_back(point.x);
      ys.push_back(point.y);
    }
  }
  if (xs.empty()) return "";
  for (const Band& band : bands) xs.insert(xs.end(), {band.from, band.to});
  const Ruler across(x.scale, xs, kLeft, kRight);
  const Ruler up(y.scale, ys, kBottom, kTop);

  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}" role="img" aria-label="{2}" )"
      R"(font-family="sans-serif" font-size="12" fill="#222"><rect width="{0}" height="{1}" fill="white"/>)",
      kWidth, kHeight, escape_html(title));
  svg += text(kLeft, 20, title, R"(font-size="14" font-weight="bold")");
  svg += tuner::bands(*this, across) + axes(*this, across, up);
  double legend_x = kLeft;
  for (size_t i = 0; i < series.size(); ++i) {
    const char* colour = kColours[i % kColours.size()];
    svg += marks(series[i], colour, across, up);
    svg += fmt::format(R"(<rect x="{:.1f}" y="33" width="10" height="10" fill="{}"/>)", legend_x, colour);
    svg += text(legend_x + 14, 42, series[i].name, "");
    legend_x += 30 + 6.5 * series[i].name.size();
  }
  return svg + "</svg>\n";
}

}  // namespace tilewright::tuner

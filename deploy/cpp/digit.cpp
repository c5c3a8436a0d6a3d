#include "image.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace edgecnn {
namespace {

constexpr int kBox = 20, kSide = 28, kFaintest = 8, kGrain = 3, kNoise = 8, kSure = 40;

int median(std::vector<int> values) {
  std::nth_element(values.begin(), values.begin() + values.size() / 2, values.end());
  return values[values.size() / 2];
}

int peak(const Image &image) { return *std::max_element(image.pixels.begin(), image.pixels.end()); }

// The range that holds all of the counts but for specks.
std::pair<int, int> extent(std::vector<long> counts) {
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  const long spare = long(0.004 * counts.back());
  const auto begin = counts.begin(), end = counts.end();
  return {int(std::upper_bound(begin, end, spare) - begin),
          int(std::lower_bound(begin, end, counts.back() - spare) - begin) + 1};
}

Image fit_box(const Image &ink) {
  std::vector<long> columns(ink.width), rows(ink.height);
  const int threshold = peak(ink) / 4;
  for (int y = 0; y < ink.height; ++y)
    for (int x = 0; x < ink.width; ++x)
      if (ink.at(x, y) > threshold) ++columns[x], ++rows[y];
  const auto [left, right] = extent(columns);
  const auto [top, bottom] = extent(rows);
  const int width = right - left, height = bottom - top, longer = std::max(width, height);
  if (longer >= kBox - 2 && longer <= kBox)
    return crop(ink, {left - 1, top - 1, right + 1, bottom + 1});
  const auto scaled = [&](int n) { return std::max(1, (2 * kBox * n + longer) / (2 * longer)); };
  return resize(crop(ink, {left, top, right, bottom}), scaled(width), scaled(height),
                {0, 0, scaled(width), scaled(height)}, "bicubic");
}

} // namespace

Image ink_on_plain_paper(Image image) {
  std::vector<int> border;
  for (int x = 0; x < image.width; ++x)
    border.insert(border.end(), {image.at(x, 0), image.at(x, image.height - 1)});
  for (int y = 0; y < image.height; ++y)
    border.insert(border.end(), {image.at(0, y), image.at(image.width - 1, y)});
  int paper = median(border);
  for (int &value : border) value = std::abs(value - paper);
  if (peak(image) - paper < paper - *std::min_element(image.pixels.begin(), image.pixels.end())) {
    for (auto &value : image.pixels) value = 255 - value;
    paper = 255 - paper;
  }
  const int contrast = peak(image) - paper;
  const int grain = median(border);
  if (contrast < std::max(kFaintest, std::min(kNoise * grain, kSure)))
    return Image(image.width, image.height, 1);
  const int floor = paper + std::min(kGrain * grain, contrast / 2);
  for (auto &value : image.pixels) value = uint8_t(std::max(value - floor, 0));
  return image;
}

Image normalize_digit(const Image &grey) {
  const Image ink = ink_on_plain_paper(grey);
  if (!peak(ink)) throw std::runtime_error("it is blank, with no digit to read");
  Image digit = fit_box(ink), out(kSide, kSide, 1);
  const int brightest = std::max(peak(digit), 1);
  double mass = 0, moment_x = 0, moment_y = 0;
  for (int y = 0; y < digit.height; ++y)
    for (int x = 0; x < digit.width; ++x) {
      const int value = digit.at(x, y) = uint8_t(digit.at(x, y) * 255 / brightest);
      mass += value, moment_x += value * x, moment_y += value * y;
    }
  const int left = int(std::floor(kSide / 2 + 0.5 - moment_x / std::max(mass, 1.0)));
  const int top = int(std::floor(kSide / 2 + 0.5 - moment_y / std::max(mass, 1.0)));
  for (int y = std::max(top, 0); y < std::min(top + digit.height, kSide); ++y)
    for (int x = std::max(left, 0); x < std::min(left + digit.width, kSide); ++x)
      out.at(x, y) = digit.at(x - left, y - top);
  return out;
}

} // namespace edgecnn

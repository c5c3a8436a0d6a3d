#include "image.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace edgecnn {
namespace {

// Pillow's fixed point. Even one level in one pixel can tip a close call in an int8 model.
constexpr int kBits = 22;
constexpr double kPi = 3.14159265358979323846;
constexpr double kCubic = -0.75; // OpenCV's parameter, where Pillow's is -0.5

// One side of a resize: the pixels that it had and gets, and those of the latter that are kept.
struct Axis {
  int had, made, start, end;
};

// A pixel that a resized one is made from.
struct Tap {
  int place;
  double weight;
};

double sinc(double x) { return x == 0 ? 1 : std::sin(kPi * x) / (kPi * x); }

double filter(double x, int reach) {
  if (x >= reach) return 0;
  if (reach == 1) return 1 - x;
  if (reach == 3) return sinc(x) * sinc(x / 3);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4);
}

// Resamples the rows with antialiasing, as Pillow does, and transposes. A second call then does the
// columns and turns the picture back. The filter's `reach` is 1 (bilinear), 2 (bicubic) or 3.
Image smooth_rows(const Image &image, Axis axis, int reach) {
  const int size = axis.end - axis.start;
  Image out(image.height, size, image.channels);
  double start = 1.0 * axis.start * axis.had / axis.made,
         end = 1.0 * axis.end * axis.had / axis.made;
  if (reach == 1) start = float(start), end = float(end); // Python passes Pillow a box of floats
  const double step = (end - start) / size, scale = std::max(step, 1.0);
  for (int i = 0; i < size; ++i) {
    const double centre = start + (i + 0.5) * step;
    const int first = std::max(0, int(centre - reach * scale + 0.5));
    const int last = std::min(image.width, int(centre + reach * scale + 0.5));
    std::vector<double> weights;
    double total = 0;
    for (int x = first; x < last; ++x)
      total += weights.emplace_back(filter(std::abs(x + 0.5 - centre) / scale, reach));
    std::vector<int> fixed;
    for (const double weight : weights) fixed.push_back(std::lround(weight / total * (1 << kBits)));
    for (int y = 0; y < image.height; ++y)
      for (int c = 0; c < image.channels; ++c) {
        int sum = 1 << (kBits - 1);
        for (int x = first; x < last; ++x) sum += fixed[x - first] * image.at(x, y, c);
        out.at(y, i, c) = uint8_t(std::clamp(sum >> kBits, 0, 255));
      }
  }
  return out;
}

// The taps of each kept pixel, for the methods that have no antialiasing.
std::vector<std::vector<Tap>> taps(Axis axis, const std::string &method) {
  std::vector<std::vector<Tap>> all;
  const auto inside = [&](double place) { return std::clamp(int(place), 0, axis.had - 1); };
  if (method == "nearest") { // Pillow adds its steps up, and their rounding decides the ties
    const double step = 1.0 * axis.had / axis.made;
    double place = step / 2;
    for (int i = 0; i < axis.end; ++i, place += step)
      if (i >= axis.start) all.push_back({{inside(place), 1}});
    return all;
  }
  const double step = 1 / (1.0 * axis.made / axis.had); // rounded as OpenCV rounds it
  const int reach = method == "opencv-cubic" ? 2 : method == "opencv-linear" ? 1 : 0;
  if (!reach && method != "opencv-nearest")
    throw std::runtime_error("this program has no interpolation called " + method);
  for (int i = axis.start; i < axis.end; ++i) {
    auto &own = all.emplace_back();
    if (!reach) own.push_back({inside(i * step), 1});
    const double centre = (i + 0.5) * step - 0.5;
    for (int k = 1 - reach; k <= reach; ++k) {
      const double place = std::floor(centre) + k, x = std::abs(place - centre);
      const double cubic = x < 1 ? ((kCubic + 2) * x - (kCubic + 3)) * x * x + 1
                                 : kCubic * (((x - 5) * x + 8) * x - 4);
      own.push_back({inside(place), reach == 1 ? 1 - x : cubic});
    }
  }
  return all;
}

} // namespace

Image resize(const Image &image, int width, int height, Box window, const std::string &method) {
  const Axis across{image.width, width, window.left, window.right};
  const Axis down{image.height, height, window.top, window.bottom};
  if (const int reach = method == "bilinear"  ? 1
                        : method == "bicubic" ? 2
                                              : 3 * (method == "lanczos"))
    return smooth_rows(smooth_rows(image, across, reach), down, reach);
  const auto columns = taps(across, method), rows = taps(down, method);
  Image out(int(columns.size()), int(rows.size()), image.channels);
  for (int y = 0; y < out.height; ++y)
    for (int x = 0; x < out.width; ++x)
      for (int c = 0; c < out.channels; ++c) {
        double sum = 0;
        for (const Tap &row : rows[y])
          for (const Tap &column : columns[x])
            sum += row.weight * column.weight * image.at(column.place, row.place, c);
        out.at(x, y, c) = uint8_t(std::clamp(sum + 0.5, 0.0, 255.0));
      }
  return out;
}

Image crop(const Image &grey, Box box) {
  const int left = std::max(box.left, 0), top = std::max(box.top, 0);
  Image out(std::min(box.right, grey.width) - left, std::min(box.bottom, grey.height) - top, 1);
  for (int y = 0; y < out.height; ++y)
    for (int x = 0; x < out.width; ++x) out.at(x, y) = grey.at(left + x, top + y);
  return out;
}

Image with_channels(const Image &image, int channels) {
  if (image.channels == channels) return image;
  Image out(image.width, image.height, channels);
  const auto &in = image.pixels;
  for (size_t i = 0; i < out.pixels.size(); ++i)
    out.pixels[i] =
        channels == 3
            ? in[i / 3]
            : uint8_t((19595 * in[3 * i] + 38470 * in[3 * i + 1] + 7471 * in[3 * i + 2] + 32768) >>
                      16);
  return out;
}

} // namespace edgecnn

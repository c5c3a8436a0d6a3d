#include "image.hpp"

#include <algorithm>
#include <cmath>

namespace edgecnn {
namespace {

// Pillow's fixed point. Even one level in one pixel can tip a close call in an int8 model.
constexpr int kBits = 22;

double filter(double x, bool bicubic) {
  x = std::abs(x);
  if (!bicubic) return std::max(0.0, 1 - x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

// Resamples the rows and transposes, so that a second call does the columns and turns it back.
Image resample_rows(const Image &image, int size, double start, double end, bool bicubic) {
  Image out(image.height, size, image.channels);
  const double step = (end - start) / size, scale = std::max(step, 1.0);
  const double reach = (bicubic ? 2 : 1) * scale;
  for (int i = 0; i < size; ++i) {
    const double centre = start + (i + 0.5) * step;
    const int first = std::max(0, int(centre - reach + 0.5));
    const int last = std::min(image.width, int(centre + reach + 0.5));
    std::vector<double> weights;
    double total = 0;
    for (int x = first; x < last; ++x)
      total += weights.emplace_back(filter((x + 0.5 - centre) / scale, bicubic));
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

} // namespace

Image resize(const Image &image, int width, int height, Box box, bool bicubic) {
  const Image turned = resample_rows(image, width, box.left, box.right, bicubic);
  return resample_rows(turned, height, box.top, box.bottom, bicubic);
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

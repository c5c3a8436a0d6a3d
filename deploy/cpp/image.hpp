#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace edgecnn {

// 8-bit pixels, row by row, with 1 (grey) or 3 (RGB) interleaved channels.
struct Image {
  int width = 0, height = 0, channels = 0;
  std::vector<uint8_t> pixels;

  Image(int w, int h, int c) : width(w), height(h), channels(c), pixels(size_t(w) * h * c) {}
  uint8_t &at(int x, int y, int c = 0) { return pixels[(size_t(y) * width + x) * channels + c]; }
  uint8_t at(int x, int y, int c = 0) const {
    return pixels[(size_t(y) * width + x) * channels + c];
  }
};

struct Box {
  double left, top, right, bottom;
};

// A JPEG, PNG, BMP or GIF as upright RGB. Transparency is laid on white, or with `ink` on black if
// all that shows is light. Throws std::runtime_error.
Image decode(const std::string &path, bool ink);

Image with_channels(const Image &image, int channels);

// The part of `image` in `box`, resampled with antialiasing as Pillow does it.
Image resize(const Image &image, int width, int height, Box box, bool bicubic);

// MNIST's normalization of a grey picture: light on black, 20 px, centred by mass in 28 x 28.
Image normalize_digit(Image grey);

} // namespace edgecnn

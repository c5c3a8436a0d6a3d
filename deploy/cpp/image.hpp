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
  int left, top, right, bottom;
};

// A JPEG, PNG, BMP or GIF as upright sRGB. Transparency is laid on white, or with `ink` on black if
// all that shows is light. `bit_depth`, unless 0, is that of a 16-bit PNG that declares none.
// Throws std::runtime_error.
Image decode(const std::string &path, bool ink, int bit_depth = 0);

Image with_channels(const Image &image, int channels);

// As much of `box` as lies in a grey picture.
Image crop(const Image &grey, Box box);

// The `window` of the picture, were it resized to `width` x `height` with a card's interpolation.
Image resize(const Image &image, int width, int height, Box window, const std::string &method);

// A grey picture's digit on a plain ground, without rules, shadows or the table.
Image lift_ink(const Image &grey);

// How far each pixel stands out from the paper, which is what most of the border shows.
Image ink_on_plain_paper(Image grey);

// MNIST's normalization of a digit on a plain ground: light on black, 20 px, centred by mass in
// 28 x 28. Throws std::runtime_error if the picture is blank.
Image normalize_digit(const Image &grey);

} // namespace edgecnn

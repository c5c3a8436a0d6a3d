#include "image.hpp"

#include <algorithm>
#include <memory>
#include <stdexcept>

#include <libexif/exif-data.h>
#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
#include <stb_image.h>

namespace edgecnn {
namespace {

constexpr long long kMaxPixels = 250'000'000;

int orientation(const std::string &path) {
  const std::unique_ptr<ExifData, void (*)(ExifData *)> exif(exif_data_new_from_file(path.c_str()),
                                                             exif_data_unref);
  if (!exif) return 1;
  const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (!entry || entry->size < 2) return 1;
  const int value = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return value >= 1 && value <= 8 ? value : 1;
}

Image upright_on(int paper, const uint8_t *rgba, int width, int height, int turn) {
  const bool swaps = turn > 4, flips_x = turn == 2 || turn == 3 || turn > 6;
  const bool flips_y = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  Image out(swaps ? height : width, swaps ? width : height, 3);
  for (int y = 0; y < height; ++y)
    for (int x = 0; x < width; ++x, rgba += 4) {
      const int u = flips_x ? width - 1 - x : x, v = flips_y ? height - 1 - y : y;
      for (int c = 0; c < 3; ++c)
        out.at(swaps ? v : u, swaps ? u : v, c) =
            uint8_t((rgba[c] * rgba[3] + paper * (255 - rgba[3]) + 127) / 255);
    }
  return out;
}

} // namespace

Image decode(const std::string &path, bool ink) {
  int width = 0, height = 0, channels = 0;
  if (stbi_info(path.c_str(), &width, &height, &channels) && 1LL * width * height > kMaxPixels)
    throw std::runtime_error("it is over the limit of 250 megapixels");
  const std::unique_ptr<uint8_t, void (*)(void *)> rgba(
      stbi_load(path.c_str(), &width, &height, &channels, 4), stbi_image_free);
  if (!rgba || !width || !height) throw std::runtime_error("not a readable JPEG, PNG, BMP or GIF");
  const int turn = orientation(path);
  Image image = upright_on(255, rgba.get(), width, height, turn);
  if (!ink) return image;
  const auto grey = with_channels(image, 1).pixels;
  const bool all_light = *std::min_element(grey.begin(), grey.end()) >= 192;
  return all_light ? upright_on(0, rgba.get(), width, height, turn) : image;
}

} // namespace edgecnn

#include "image.hpp"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <memory>
#include <stdexcept>

#include <libexif/exif-data.h>
#include <turbojpeg.h>
#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_PNG
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
#include <stb_image.h>

namespace edgecnn {
namespace {

constexpr long long kMaxPixels = 250'000'000;

Image blank_rgba(int width, int height) {
  if (width < 1 || height < 1) throw std::runtime_error("not a readable JPEG, PNG, BMP or GIF");
  if (1LL * width * height > kMaxPixels)
    throw std::runtime_error("it is over the limit of 250 megapixels");
  return Image(width, height, 4);
}

// With the library that Pillow and browsers use, since other decoders round differently.
Image read_jpeg(std::istream &file) {
  const std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
  const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
  int width = 0, height = 0, sampling = 0, space = 0;
  tjDecompressHeader3(decoder.get(), bytes.data(), bytes.size(), &width, &height, &sampling,
                      &space);
  Image image = blank_rgba(width, height);
  const bool inks = space == TJCS_CMYK || space == TJCS_YCCK;
  if (tjDecompress2(decoder.get(), bytes.data(), bytes.size(), image.pixels.data(), width, 0,
                    height, inks ? TJPF_CMYK : TJPF_RGBA, 0)) {
    const std::string cause = tjGetErrorStr2(decoder.get());
    if (tjGetErrorCode(decoder.get()) == TJERR_FATAL || cause.find("remature") != cause.npos)
      throw std::runtime_error(cause);
  }
  for (size_t i = 0; inks && i < image.pixels.size(); i += 4) { // stored inverted
    uint8_t *pixel = &image.pixels[i];
    for (int c = 0; c < 3; ++c) pixel[c] = uint8_t((pixel[c] * pixel[3] + 127) / 255);
    pixel[3] = 255;
  }
  return image;
}

Image read_rgba(const std::string &path) {
  if (std::ifstream file(path, std::ios::binary); file.peek() == 0xFF) return read_jpeg(file);
  int width = 0, height = 0, channels = 0;
  stbi_info(path.c_str(), &width, &height, &channels);
  Image image = blank_rgba(width, height);
  const std::unique_ptr<uint8_t, void (*)(void *)> rgba(
      stbi_load(path.c_str(), &width, &height, &channels, 4), stbi_image_free);
  if (!rgba || width != image.width || height != image.height)
    throw std::runtime_error("the file is damaged");
  std::copy_n(rgba.get(), image.pixels.size(), image.pixels.begin());
  return image;
}

int orientation(const std::string &path) {
  const std::unique_ptr<ExifData, void (*)(ExifData *)> exif(exif_data_new_from_file(path.c_str()),
                                                             exif_data_unref);
  if (!exif) return 1;
  const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (!entry || entry->size < 2) return 1;
  const int value = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return value >= 1 && value <= 8 ? value : 1;
}

Image upright_on(int paper, const Image &source, int turn) {
  const uint8_t *rgba = source.pixels.data();
  const int width = source.width, height = source.height;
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
  const Image rgba = read_rgba(path);
  const int turn = orientation(path);
  Image image = upright_on(255, rgba, turn);
  if (!ink) return image;
  const auto grey = with_channels(image, 1).pixels;
  const bool all_light = *std::min_element(grey.begin(), grey.end()) >= 192;
  return all_light ? upright_on(0, rgba, turn) : image;
}

} // namespace edgecnn

#include "image.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string_view>

#include <lcms2.h>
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
constexpr int kWhite = 65535, kDarkest = 1 << 14; // a real 16-bit picture has a brighter sample

using Bytes = std::string_view;

const uint8_t *data(Bytes bytes) { return reinterpret_cast<const uint8_t *>(bytes.data()); }

size_t number(Bytes bytes) {
  size_t value = 0;
  for (const char byte : bytes) value = value << 8 | uint8_t(byte);
  return value;
}

// The data of a PNG's first chunk of this type, or nothing.
Bytes png_chunk(Bytes file, Bytes type) {
  if (file.substr(0, 4) != "\x89PNG") return {};
  for (size_t at = 8; at + 12 <= file.size(); at += 12 + number(file.substr(at, 4)))
    if (file.substr(at + 4, 4) == type) return file.substr(at + 8, number(file.substr(at, 4)));
  return {};
}

// A PNG packs its colour profile, and a JPEG spreads it over segments.
std::string colour_profile(Bytes file) {
  std::string profile;
  if (const Bytes chunk = png_chunk(file, "iCCP"); chunk.find('\0') + 2 < chunk.size()) {
    const Bytes packed = chunk.substr(chunk.find('\0') + 2);
    profile.resize(1 << 20); // the most that Pillow unpacks
    const int size = stbi_zlib_decode_buffer(profile.data(), int(profile.size()), packed.data(),
                                             int(packed.size()));
    profile.resize(std::max(size, 0));
  }
  for (size_t at = 2; at + 4 <= file.size() && file[at] == '\xFF' && file[at + 1] != '\xDA';) {
    const Bytes segment = file.substr(at + 2, number(file.substr(at + 2, 2)));
    if (file[at + 1] == '\xE2' && segment.size() > 16 && segment.substr(2, 11) == "ICC_PROFILE")
      profile += segment.substr(16);
    at += 2 + segment.size();
  }
  return profile;
}

// Converts grey, RGB or CMYK, in the first channels of four, to RGB. False if `profile` cannot.
bool to_srgb(Image &image, const std::string &profile, int channels) {
  using Owner = std::unique_ptr<void, int (*)(void *)>;
  const Owner source(cmsOpenProfileFromMem(profile.data(), uint32_t(profile.size())),
                     cmsCloseProfile);
  if (!source) return false;
  const Owner srgb(cmsCreate_sRGBProfile(), cmsCloseProfile);
  const uint32_t format = channels == 1   ? TYPE_GRAY_8 | EXTRA_SH(3)
                          : channels == 3 ? TYPE_RGBA_8
                                          : TYPE_CMYK_8_REV;
  const std::unique_ptr<void, void (*)(void *)> transform(
      cmsCreateTransform(source.get(), format, srgb.get(), TYPE_RGBA_8, INTENT_PERCEPTUAL, 0),
      cmsDeleteTransform);
  if (!transform) return false;
  // As in Python, a profile that is sRGB by another name leaves the pixels exactly as they are.
  bool changes = channels == 4;
  for (int i = 0; i < 216; ++i) {
    uint8_t in[4] = {uint8_t(i % 6 * 51), uint8_t(i / 6 % 6 * 51), uint8_t(i / 36 * 51)}, out[4];
    cmsDoTransform(transform.get(), in, out, 1);
    for (int c = 0; c < 3; ++c) changes |= std::abs(out[c] - in[channels == 1 ? 0 : c]) > 1;
  }
  uint8_t *pixels = image.pixels.data();
  if (changes) cmsDoTransform(transform.get(), pixels, pixels, uint32_t(image.pixels.size() / 4));
  return true;
}

Image blank_rgba(int width, int height) {
  if (width < 1 || height < 1) throw std::runtime_error("not a readable JPEG, PNG, BMP or GIF");
  if (1LL * width * height > kMaxPixels)
    throw std::runtime_error("it is over the limit of 250 megapixels");
  return Image(width, height, 4);
}

// With the library that Pillow and browsers use, since other decoders round differently.
Image read_jpeg(Bytes file) {
  const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
  int width = 0, height = 0, sampling = 0, space = 0;
  tjDecompressHeader3(decoder.get(), data(file), file.size(), &width, &height, &sampling, &space);
  Image image = blank_rgba(width, height);
  const bool inks = space == TJCS_CMYK || space == TJCS_YCCK;
  if (tjDecompress2(decoder.get(), data(file), file.size(), image.pixels.data(), width, 0, height,
                    inks ? TJPF_CMYK : TJPF_RGBA, 0)) {
    const std::string cause = tjGetErrorStr2(decoder.get());
    if (tjGetErrorCode(decoder.get()) == TJERR_FATAL || cause.find("remature") != cause.npos)
      throw std::runtime_error(cause);
  }
  const bool is_rgb = to_srgb(image, colour_profile(file), inks ? 4 : space == TJCS_GRAY ? 1 : 3);
  for (size_t i = 0; inks && i < image.pixels.size(); i += 4) { // stored inverted
    uint8_t *pixel = &image.pixels[i];
    for (int c = 0; c < 3 && !is_rgb; ++c) pixel[c] = uint8_t((pixel[c] * pixel[3] + 127) / 255);
    pixel[3] = 255;
  }
  return image;
}

// The sample that stands for white. Sensors often fill only the lowest 10, 12 or 14 of 16 bits.
int white_of(const uint16_t *rgba, size_t count, std::initializer_list<int> depths) {
  int peak = 0;
  bool is_stretched = true; // from 8 bits
  for (size_t i = 0; i < count; ++i)
    if (i % 4 != 3) peak = std::max<int>(peak, rgba[i]), is_stretched &= rgba[i] % 257 == 0;
  for (const int depth : depths)
    if (depth > 0 && depth <= 16 && peak < 1 << depth) return (1 << depth) - 1;
  if (peak < kDarkest && !is_stretched)
    throw std::runtime_error("it is as dark as sensor data of fewer than 16 bits: save it with an "
                             "sBIT chunk, or export the model with --bit-depth");
  return kWhite;
}

Image read_rgba(Bytes file, int bit_depth) {
  if (file.substr(0, 1) == "\xFF") return read_jpeg(file);
  int width = 0, height = 0, channels = 0;
  stbi_info_from_memory(data(file), int(file.size()), &width, &height, &channels);
  Image image = blank_rgba(width, height);
  const std::unique_ptr<uint16_t, void (*)(void *)> rgba(
      stbi_load_16_from_memory(data(file), int(file.size()), &width, &height, &channels, 4),
      stbi_image_free);
  if (!rgba || width != image.width || height != image.height)
    throw std::runtime_error("the file is damaged");
  int white = kWhite;
  if (stbi_is_16_bit_from_memory(data(file), int(file.size()))) {
    const int declared = int(number(png_chunk(file, "sBIT").substr(0, 1)));
    white = white_of(rgba.get(), image.pixels.size(), {declared % 16, bit_depth});
  }
  for (size_t i = 0; i < image.pixels.size(); ++i)
    image.pixels[i] = uint8_t(std::min((rgba.get()[i] * 255 + white / 2) / white, 255));
  to_srgb(image, colour_profile(file), channels < 3 ? 1 : 3);
  return image;
}

// Screen grabs and cameras leave the alpha channel at zero, which is then no transparency.
void fill_unused_alpha(Image &rgba) {
  for (size_t i = 3; i < rgba.pixels.size(); i += 4)
    if (rgba.pixels[i]) return;
  for (size_t i = 3; i < rgba.pixels.size(); i += 4) rgba.pixels[i] = 255;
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

Image decode(const std::string &path, bool ink, int bit_depth) {
  std::ifstream file(path, std::ios::binary);
  Image rgba = read_rgba(std::string(std::istreambuf_iterator<char>(file), {}), bit_depth);
  fill_unused_alpha(rgba);
  const int turn = orientation(path);
  Image image = upright_on(255, rgba, turn);
  if (!ink) return image;
  const auto grey = with_channels(image, 1).pixels;
  const bool all_light = *std::min_element(grey.begin(), grey.end()) >= 192;
  return all_light ? upright_on(0, rgba, turn) : image;
}

} // namespace edgecnn

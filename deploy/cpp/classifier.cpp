#include "classifier.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <set>
#include <stdexcept>

namespace edgecnn {
namespace {

using nlohmann::json;

Image probe_image() {
  Image image(320, 240, 3);
  for (int y = 0; y < image.height; ++y)
    for (int x = 0; x < image.width; ++x) {
      const int distance = (x - 130) * (x - 130) + 2 * (y - 100) * (y - 100);
      const bool ink =
          std::abs(distance - 6400) < 2400 || (std::abs(4 * x - 920 + y) < 60 && y > 40);
      for (int c = 0; c < 3; ++c)
        image.at(x, y, c) = uint8_t((x * (c + 1) + y * (3 - c)) / 4 % 96 + ink * (159 - 40 * c));
    }
  return image;
}

std::vector<float> to_probabilities(std::vector<float> values, const std::string &kind) {
  if (kind == "multi-label-logits")
    for (float &value : values) value = 1 / (1 + std::exp(-value));
  if (kind.find("multi-label") == 0) return values;
  if (values.size() == 1) values.insert(values.begin(), kind == "sigmoid" ? 1 - values[0] : 0);
  const float highest = *std::max_element(values.begin(), values.end());
  float total = 0;
  for (float &value : values) total += value = kind == "logits" ? std::exp(value - highest) : value;
  for (float &value : values) value /= std::max(total, 1e-30f);
  return values;
}

// Fills in what a version 1 card leaves out, and refuses what this program could not follow.
json read_card(const char *text) {
  json card = json::parse(text);
  json rule = {{"height", 0},
               {"width", 0},
               {"mean", 0},
               {"std", 0},
               {"shorter_side", nullptr},
               {"interpolation", 0},
               {"digit", false},
               {"bgr", false},
               {"pad", nullptr},
               {"squash", false},
               {"crop_rounding", "even"},
               {"bit_depth", nullptr}};
  const size_t known = rule.size();
  rule.update(card.at("preprocessing"));
  const std::set<json> kinds = {"logits", "probabilities", "sigmoid", "multi-label",
                                "multi-label-logits"};
  if (card.at("version") > 2 || rule.size() > known || !kinds.count(card.at("output")) ||
      card.at("input") != "uint8-nhwc")
    throw std::runtime_error("this program reads cards up to version 2, with uint8-nhwc input");
  card["preprocessing"] = rule;
  return card;
}

Image cropped(const Image &image, const json &rule) {
  const int width = rule.at("width"), height = rule.at("height");
  const auto scaled = [&](long long side, int crop) {
    if (rule.at("shorter_side").is_null()) return crop;
    const long long shorter = rule.at("shorter_side");
    const long long length =
        rule.at("squash") ? shorter : shorter * side / std::min(image.width, image.height);
    if (length > INT_MAX) throw std::runtime_error("it is too narrow a strip");
    return int(length);
  };
  const auto offset = [&](int spare) {
    return spare / 2 + (rule.at("crop_rounding") == "even" && spare % 4 == 3);
  };
  const int wide = scaled(image.width, width), high = scaled(image.height, height);
  const int left = offset(wide - width), top = offset(high - height);
  return resize(image, wide, high, {left, top, left + width, top + height},
                rule.at("interpolation"));
}

Image padded(const Image &image, const json &rule) {
  Image out(rule.at("width"), rule.at("height"), image.channels);
  const double scale = std::min(1.0 * out.width / image.width, 1.0 * out.height / image.height);
  const auto scaled = [&](int side) { return std::max(1, int(std::nearbyint(side * scale))); };
  const int wide = scaled(image.width), high = scaled(image.height);
  Image fitted = resize(image, wide, high, {0, 0, wide, high}, rule.at("interpolation"));
  std::fill(out.pixels.begin(), out.pixels.end(), rule.at("pad").get<uint8_t>());
  for (int y = 0; y < high; ++y)
    std::copy_n(&fitted.at(0, y), wide * out.channels,
                &out.at((out.width - wide) / 2, (out.height - high) / 2 + y));
  return out;
}

} // namespace

Classifier::Classifier(const std::string &model_path, int threads)
    : sessions_(std::make_unique<Sessions>(model_path, threads)) {
  Ort::AllocatorWithDefaultOptions allocator;
  const auto text = sessions_->metadata().LookupCustomMetadataMapAllocated("edgecnn", allocator);
  if (!text) throw std::runtime_error("it has no model card");
  card_ = read_card(text.get());
}

Image Classifier::preprocess(const Image &source, bool is_on_paper) const {
  if (source.pixels.empty() || (source.channels != 1 && source.channels != 3))
    throw std::invalid_argument("an image needs pixels, in 1 or 3 channels");
  const auto &rule = card_.at("preprocessing");
  const Image image = with_channels(source, int(rule.at("mean").size()));
  if (rule.at("digit")) return normalize_digit(is_on_paper ? lift_ink(image) : image);
  return rule.at("pad").is_null() ? cropped(image, rule) : padded(image, rule);
}

Classifier::Output Classifier::run(Image image) {
  const int64_t shape[] = {1, image.height, image.width, image.channels};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto input =
      Ort::Value::CreateTensor(memory, image.pixels.data(), image.pixels.size(), shape, 4);
  const json threshold = card_.value("known_threshold", json());
  std::vector<const char *> names = {"logits"};
  if (!threshold.is_null()) names.push_back("distance");
  const auto outputs = sessions_->run(input, names);
  const float *data = outputs[0].GetTensorData<float>();
  std::vector<float> values(data, data + outputs[0].GetTensorTypeAndShapeInfo().GetElementCount());
  if (!std::isfinite(std::accumulate(values.begin(), values.end(), 0.0)))
    throw std::runtime_error("the model's output holds NaN or infinity");
  if (threshold.is_null()) return {values, std::nullopt};
  return {values, *outputs[1].GetTensorData<float>() <= threshold.get<float>()};
}

std::vector<Guess> Classifier::predict(const Image &image, size_t count) {
  std::vector<Guess> guesses;
  const auto [scores, known] = run(preprocess(image, true));
  for (const float probability : to_probabilities(scores, card_.at("output")))
    guesses.push_back({guesses.size(), card_.at("labels").at(guesses.size()), probability, known});
  std::stable_sort(guesses.begin(), guesses.end(),
                   [](const Guess &a, const Guess &b) { return a.probability > b.probability; });
  guesses.resize(std::min(count, guesses.size()));
  return guesses;
}

std::vector<Guess> Classifier::predict(const std::string &image_path, size_t count) {
  const auto &rule = card_.at("preprocessing");
  const int bit_depth = rule.at("bit_depth").is_null() ? 0 : rule.at("bit_depth").get<int>();
  return predict(decode(image_path, rule.at("digit"), bit_depth), count);
}

bool Classifier::is_multi_label() const {
  return card_.at("output").get<std::string>().find("multi-label") == 0;
}

bool Classifier::self_test() {
  const std::vector<float> found = run(preprocess(probe_image(), false)).scores;
  const std::vector<float> expected = card_.at("probe").at("output");
  const float tolerance = card_.at("probe").at("tolerance");
  return std::equal(found.begin(), found.end(), expected.begin(), expected.end(),
                    [&](float a, float b) { return std::abs(a - b) <= tolerance; });
}

} // namespace edgecnn

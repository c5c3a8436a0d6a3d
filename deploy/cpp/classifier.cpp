#include "classifier.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <stdexcept>

namespace edgecnn {
namespace {

Ort::Env &environment() {
  static Ort::Env env = [] {
    setenv("ORT_DISABLE_TELEMETRY", "1", 0);
    return Ort::Env(ORT_LOGGING_LEVEL_FATAL);
  }();
  return env;
}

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
  if (values.size() == 1) values.insert(values.begin(), kind == "sigmoid" ? 1 - values[0] : 0);
  if (kind != "logits") return values;
  const float highest = *std::max_element(values.begin(), values.end());
  float total = 0;
  for (float &value : values) total += value = std::exp(value - highest);
  for (float &value : values) value /= total;
  return values;
}

} // namespace

Classifier::Classifier(const std::string &model_path, int threads) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads).AddConfigEntry("session.force_spinning_stop", "1");
  session_ = Ort::Session(environment(), model_path.c_str(), options);
  Ort::AllocatorWithDefaultOptions allocator;
  const auto text =
      session_.GetModelMetadata().LookupCustomMetadataMapAllocated("edgecnn", allocator);
  if (!text) throw std::runtime_error("it has no model card");
  card_ = nlohmann::json::parse(text.get());
  if (card_.at("version") != 1 || card_.at("input") != "uint8-nhwc")
    throw std::runtime_error("this program reads version 1 cards with uint8-nhwc input");
}

Image Classifier::preprocess(const Image &source) const {
  if (source.pixels.empty() || (source.channels != 1 && source.channels != 3))
    throw std::invalid_argument("an image needs pixels, in 1 or 3 channels");
  const auto &rule = card_.at("preprocessing");
  const Image image = with_channels(source, int(rule.at("mean").size()));
  if (rule.at("digit")) return normalize_digit(image);
  const int width = rule.at("width"), height = rule.at("height");
  const bool bicubic = rule.at("interpolation") == "bicubic";
  Box box{0, 0, double(image.width), double(image.height)};
  if (!rule.at("shorter_side").is_null()) {
    const auto span = [&](int side, int crop) {
      const auto scaled =
          rule.at("shorter_side").get<long long>() * side / std::min(image.width, image.height);
      const double start = std::nearbyint((scaled - crop) / 2.0); // halves go to even
      const std::pair<double, double> edges{start * side / scaled, (start + crop) * side / scaled};
      // Python passes Pillow a box, in floats, only for bilinear.
      return bicubic ? edges : std::pair<double, double>{float(edges.first), float(edges.second)};
    };
    std::tie(box.left, box.right) = span(image.width, width);
    std::tie(box.top, box.bottom) = span(image.height, height);
  }
  return resize(image, width, height, box, bicubic);
}

std::vector<float> Classifier::run(const Image &source) {
  Image image = preprocess(source);
  const int64_t shape[] = {1, image.height, image.width, image.channels};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto input =
      Ort::Value::CreateTensor(memory, image.pixels.data(), image.pixels.size(), shape, 4);
  const char *input_name = "image", *output_name = "logits";
  const auto outputs = session_.Run(Ort::RunOptions(), &input_name, &input, 1, &output_name, 1);
  const float *data = outputs[0].GetTensorData<float>();
  std::vector<float> values(data, data + outputs[0].GetTensorTypeAndShapeInfo().GetElementCount());
  if (!std::isfinite(std::accumulate(values.begin(), values.end(), 0.0)))
    throw std::runtime_error("the model's output holds NaN or infinity");
  return values;
}

std::vector<Guess> Classifier::predict(const Image &image, size_t count) {
  std::vector<Guess> guesses;
  for (const float probability : to_probabilities(run(image), card_.at("output")))
    guesses.push_back({guesses.size(), card_.at("labels").at(guesses.size()), probability});
  std::stable_sort(guesses.begin(), guesses.end(),
                   [](const Guess &a, const Guess &b) { return a.probability > b.probability; });
  guesses.resize(std::min(count, guesses.size()));
  return guesses;
}

std::vector<Guess> Classifier::predict(const std::string &image_path, size_t count) {
  return predict(decode(image_path, card_.at("preprocessing").at("digit")), count);
}

bool Classifier::self_test() {
  const std::vector<float> found = run(probe_image()), expected = card_.at("probe").at("output");
  const float tolerance = card_.at("probe").at("tolerance");
  return std::equal(found.begin(), found.end(), expected.begin(), expected.end(),
                    [&](float a, float b) { return std::abs(a - b) <= tolerance; });
}

} // namespace edgecnn

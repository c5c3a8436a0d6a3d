#pragma once

#include "image.hpp"
#include "sessions.hpp"

#include <nlohmann/json.hpp>
#include <optional>

namespace edgecnn {

struct Guess {
  size_t index;
  std::string label;
  float probability;
  // False if the picture seems to show none of the classes, and empty if the file cannot tell.
  std::optional<bool> known;
};

// Runs a model file from `edgecnn export`. Its methods may be called from several threads, and
// throw std::exception on bad input.
class Classifier {
public:
  // `threads` of 0 takes the count that times fastest, which on a small model may not be all.
  explicit Classifier(const std::string &model_path, int threads = 0);

  // The `count` likeliest classes, best first.
  std::vector<Guess> predict(const Image &image, size_t count = 5);
  std::vector<Guess> predict(const std::string &image_path, size_t count = 5);

  // Whether each class has a sigmoid of its own. A picture then shows every class that reaches a
  // threshold, such as 0.5.
  bool is_multi_label() const;

  // Whether this build gets the answer that the model's card expects for its probe image.
  bool self_test();

private:
  struct Output {
    std::vector<float> scores;
    std::optional<bool> known;
  };

  Image preprocess(const Image &image, bool is_on_paper) const;
  Output run(Image prepared);

  std::unique_ptr<Sessions> sessions_;
  nlohmann::json card_;
};

} // namespace edgecnn

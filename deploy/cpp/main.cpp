#include "classifier.hpp"

#include <iostream>

namespace {

using nlohmann::json;

// As ASCII, so that no name can drive the terminal.
void print(std::ostream &stream, const json &line) {
  stream << line.dump(-1, ' ', true, json::error_handler_t::replace) << '\n';
}

bool classify(edgecnn::Classifier &classifier, const std::string &path) {
  try {
    const auto guesses = classifier.predict(path, SIZE_MAX);
    json line = {{"image", path}, {"index", guesses.at(0).index}};
    if (guesses[0].known) line["known"] = *guesses[0].known;
    if (classifier.is_multi_label()) line["labels"] = json::array();
    for (const auto &guess : guesses) {
      if (line["top"].size() < 5)
        line["top"].push_back({{"label", guess.label}, {"probability", guess.probability}});
      if (classifier.is_multi_label() && guess.probability >= 0.5)
        line["labels"].push_back(guess.label);
    }
    print(std::cout, line);
    return true;
  } catch (const std::exception &error) {
    print(std::cerr, {{"image", path}, {"error", error.what()}});
    return false;
  }
}

} // namespace

int main(int count, char **arguments) {
  if (count < 3) {
    std::cerr << "usage: classify MODEL.onnx (IMAGE... | --self-test)\n";
    return 2;
  }
  try {
    edgecnn::Classifier classifier(arguments[1]);
    if (std::string(arguments[2]) == "--self-test") {
      const bool passed = classifier.self_test();
      print(std::cout, {{"passed", passed}});
      return passed ? 0 : 1;
    }
    int status = 0;
    for (int i = 2; i < count; ++i)
      if (!classify(classifier, arguments[i])) status = 2;
    return status;
  } catch (const std::exception &error) {
    print(std::cerr, {{"model", arguments[1]}, {"error", error.what()}});
    return 2;
  }
}

#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <onnxruntime_cxx_api.h>

namespace edgecnn {

// A model, run on the number of threads that times fastest. On a small network, waking threads can
// cost more than they save. So now and then, the best count, its half and its double each get a
// turn of the real calls.
class Sessions {
public:
  // With `threads` other than 0, there is that count alone.
  Sessions(std::string model_path, int threads);

  Ort::ModelMetadata metadata() const { return metadata_source_->GetModelMetadata(); }

  // The named outputs for the model's one input. Several threads may call this at once.
  std::vector<Ort::Value> run(const Ort::Value &image, const std::vector<const char *> &outputs);

private:
  std::shared_ptr<Ort::Session> session(int threads);
  void after_turn();

  std::string path_;
  std::vector<int> counts_; // each half of the one before
  std::map<int, std::shared_ptr<Ort::Session>> open_;
  std::shared_ptr<Ort::Session> metadata_source_;
  std::map<int, std::vector<double>> turns_; // the seconds of each call in this trial
  int best_, on_trial_, calls_left_ = 0, wait_ = 0, losses_ = 0;
  std::mutex mutex_;
};

} // namespace edgecnn

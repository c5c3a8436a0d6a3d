#include "sessions.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>
#ifdef __linux__
#include <sched.h>
#endif

namespace edgecnn {
namespace {

constexpr size_t turn = 5;         // calls, whose median ignores the first, cold one
constexpr double long_call = 0.02; // seconds; a call this long always gains from all the cores
constexpr double clear_win = 1.03; // less is within the noise of a turn
constexpr int losses_to_go = 3;    // in a row, since another program may hold a core for a while
// The calls between trials double while one count wins, until they stay out of the 99th percentile.
constexpr int shortest_wait = 16, longest_wait = 1024;

Ort::Env &environment() {
  static Ort::Env env = [] {
    setenv("ORT_DISABLE_TELEMETRY", "1", 0);
    return Ort::Env(ORT_LOGGING_LEVEL_FATAL);
  }();
  return env;
}

int usable_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, int(std::thread::hardware_concurrency()));
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

} // namespace

Sessions::Sessions(std::string model_path, int threads) : path_(std::move(model_path)) {
  counts_ = {threads ? threads : usable_cores()};
  while (!threads && counts_.back() > 1) counts_.push_back(counts_.back() / 2);
  best_ = on_trial_ = counts_[0];
  metadata_source_ = session(best_);
}

std::shared_ptr<Ort::Session> Sessions::session(int threads) {
  if (!open_.count(threads)) {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(threads).AddConfigEntry("session.force_spinning_stop", "1");
    open_.emplace(threads, std::make_shared<Ort::Session>(environment(), path_.c_str(), options));
  }
  return open_.at(threads);
}

std::vector<Ort::Value> Sessions::run(const Ort::Value &image,
                                      const std::vector<const char *> &outputs) {
  const auto infer = [&](Ort::Session &session) {
    const char *input = "image";
    return session.Run(Ort::RunOptions(), &input, &image, 1, outputs.data(), outputs.size());
  };
  std::unique_lock lock(mutex_);
  if (counts_.size() == 1 || --calls_left_ > 0) {
    const auto best = session(best_);
    lock.unlock();
    return infer(*best);
  }
  const auto tried = session(on_trial_); // other callers wait, so as not to disturb the timing
  const auto start = std::chrono::steady_clock::now();
  auto found = infer(*tried);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  turns_[on_trial_].push_back(taken.count());
  if (turns_[on_trial_].size() == turn) after_turn();
  return found;
}

void Sessions::after_turn() {
  const auto is_near = [&](int count) { return count / 2 == best_ || count == best_ / 2; };
  const double time = median(turns_.at(best_));
  const bool is_long = best_ == counts_[0] && time > long_call;
  for (const int count : counts_)
    if (!is_long && is_near(count) && !turns_.count(count)) {
      on_trial_ = count;
      return;
    }
  int winner = best_;
  double least = time / clear_win;
  for (const auto &[count, seconds] : turns_)
    if (median(seconds) < least) {
      least = median(seconds);
      winner = count;
    }
  losses_ = winner == best_ ? 0 : (losses_ + 1) % losses_to_go;
  wait_ = winner == best_ ? std::clamp(2 * wait_, shortest_wait, longest_wait) : shortest_wait;
  if (losses_ == 0) best_ = winner;
  for (const int count : counts_)
    if (count != best_ && count != counts_[0] && !is_near(count)) open_.erase(count);
  turns_.clear();
  on_trial_ = best_;
  calls_left_ = wait_;
}

} // namespace edgecnn

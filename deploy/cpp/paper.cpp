// One digit lifted off real paper. Whatever darkness can be followed from an edge or a broad patch
// is a rule, a shadow or the table, and is taken away. The steps and the numbers are those of
// edgecnn's runtime/paper.py, which gives the reason for each.

#include "image.hpp"

#include <algorithm>
#include <numeric>

namespace edgecnn {
namespace {

constexpr int kSmall = 48, kWorking = 384, kFewest = 40, kThumbnail = 32, kMargin = 4;
constexpr int kDeepestShadow = 140, kRuleRun = 4;
constexpr double kLeastInked = 0.12, kMostInked = 0.8;
constexpr int kThickestRule = 32, kThickestStroke = 12, kNarrowestShadow = 6, kWidestGap = 24;
constexpr int kSmallestPatch = 4, kFaintest = 12, kGrain = 5, kSure = 64, kFloor = 5;

using Row = std::vector<int>;
using Grid = std::vector<Row>;

template <typename Value> Grid grid(size_t width, size_t height, Value value) {
  Grid made(height, Row(width));
  for (size_t y = 0; y < height; ++y)
    for (size_t x = 0; x < width; ++x) made[y][x] = value(x, y);
  return made;
}

template <typename Value> Grid like(const Grid &other, Value value) {
  return grid(other[0].size(), other.size(), value);
}

Grid transposed(const Grid &g) {
  return grid(g.size(), g[0].size(), [&](int x, int y) { return g[x][y]; });
}

Grid flipped(const Grid &g) { return Grid(g.rbegin(), g.rend()); }

Row sorted(const Grid &g) {
  Row all;
  for (const Row &row : g) all.insert(all.end(), row.begin(), row.end());
  std::sort(all.begin(), all.end());
  return all;
}

int longer(const Grid &g) { return int(std::max(g.size(), g[0].size())); }

Image shrunk(const Image &image, int width, int height) {
  return resize(image, width, height, {0, 0, width, height}, "bilinear");
}

// The greatest value within `reach` along a row, or else the least.
Row spread(Row row, int reach, bool greatest) {
  for (int reached = 0, step = 0, last = int(row.size()) - 1; reached < reach; reached += step) {
    step = std::min(reached + 1, reach - reached);
    const Row before = row;
    for (int x = 0; x <= last; ++x) {
      const auto near = {before[std::max(x - step, 0)], before[x],
                         before[std::min(x + step, last)]};
      row[x] = greatest ? std::max(near) : std::min(near);
    }
  }
  return row;
}

Grid widened(Grid g) {
  for (Row &row : g) row = spread(row, 1, true);
  return g;
}

// Each row without the peaks that are narrower than `width`.
Grid opened(Grid g, int width) {
  for (Row &row : g) row = spread(spread(row, width / 2, false), width / 2, true);
  return g;
}

Grid opened_both_ways(const Grid &g, int width) {
  return transposed(opened(transposed(opened(g, width)), width));
}

// The darkness that has been `reached`, carried down the rows as far as `dark` is no lighter.
Grid follow(const Grid &dark, Grid reached, int run) {
  Row above = reached[0];
  for (size_t y = 0; y < dark.size(); above = reached[y++]) {
    if (y % run == 0) above = spread(above, 1, true);
    for (size_t x = 0; x < above.size(); ++x)
      reached[y][x] = std::min(std::max(reached[y][x], above[x]), dark[y][x]);
  }
  return reached;
}

Grid darkness(const Image &image) {
  const int step = std::max({image.width, image.height, kThickestStroke}) / kThickestStroke;
  const auto at = [&](int x, int y) {
    return image.at(std::clamp(x, 0, image.width - 1), std::clamp(y, 0, image.height - 1));
  };
  const auto cubed_offset = [](int value, int a, int b) {
    const int offset = value - std::clamp(value, std::min(a, b), std::max(a, b));
    return offset * offset * offset;
  };
  long long skew = 0;
  for (int y = 0; y < image.height; ++y)
    for (int x = 0; x < image.width; ++x)
      skew += cubed_offset(at(x, y), at(x - step, y), at(x + step, y)) +
              cubed_offset(at(x, y), at(x, y - step), at(x, y + step));
  return grid(image.width, image.height,
              [&](int x, int y) { return skew > 0 ? image.at(x, y) : 255 - image.at(x, y); });
}

Grid rules_down(const Grid &dark) {
  const Grid edges = like(dark, [&](size_t x, size_t y) {
    return x == 0 || y == 0 || x + 1 == dark[0].size() || y + 1 == dark.size() ? 255 : 0;
  });
  const Grid down = follow(dark, edges, kRuleRun);
  const Grid up = flipped(follow(flipped(dark), edges, kRuleRun));
  const Grid crossing = like(dark, [&](int x, int y) { return std::min(down[y][x], up[y][x]); });
  const Grid thick = opened(crossing, longer(dark) / kThickestRule);
  return like(dark, [&](int x, int y) { return crossing[y][x] - thick[y][x]; });
}

Grid ground_of(Grid dark) {
  Grid ground = opened_both_ways(dark, longer(dark) / kSmallestPatch);
  const int stretch = int(std::min(dark.size(), dark[0].size())) / kNarrowestShadow;
  for (int side = 0; side < 4; ++side) {
    const Row edge = opened({dark[0]}, stretch)[0];
    for (size_t x = 0; x < edge.size(); ++x) ground[0][x] = std::max(ground[0][x], edge[x]);
    ground = flipped(transposed(follow(dark, ground, 1)));
    dark = flipped(transposed(dark));
  }
  return ground;
}

Grid without_strokes(const Grid &ground) {
  const int stroke = longer(ground) / kThickestStroke;
  const int right = int(ground[0].size()) - stroke, bottom = int(ground.size()) - stroke;
  const Grid thick = opened_both_ways(ground, stroke);
  return like(ground, [&](int x, int y) {
    return (x >= stroke && y >= stroke && x < right && y < bottom ? thick : ground)[y][x];
  });
}

// The rows with the most weight, of the groups that more than `gap` empty rows part, with a margin.
std::pair<int, int> heaviest_rows(const Grid &g, int from, int to, int gap) {
  std::pair<int, int> best;
  long weight = 0, most = 0;
  for (int y = 0, first = 0, last = -gap - 1; y < int(g.size()); ++y) {
    const long row = std::accumulate(g[y].begin() + from, g[y].begin() + to, 0L);
    if (!row) continue;
    if (y - last > gap) first = y, weight = 0;
    last = y, weight += row;
    if (weight > most) most = weight, best = {first, last + 1};
  }
  return {std::max(best.first - gap / 2, 0), std::min(best.second + gap / 2, int(g.size()))};
}

Image ink_of(const Image &image) {
  const long long side = std::max({image.width, image.height, kWorking});
  const auto scaled = [&](long long n) { return int(std::max(1LL, n * kWorking / side)); };
  Image lifted(scaled(image.width), scaled(image.height), 1);
  const Grid dark = darkness(shrunk(image, lifted.width, lifted.height));
  const Grid down = rules_down(dark), across = rules_down(transposed(dark));
  const Grid rules = like(dark, [&](int x, int y) { return down[y][x] + across[x][y]; });
  const Grid ground = ground_of(dark), under = without_strokes(ground);
  const Grid ink =
      like(dark, [&](int x, int y) { return std::max(dark[y][x] - rules[y][x] - under[y][x], 0); });
  const Grid near_rules = widened(transposed(widened(rules)));
  const int lightest = sorted(ground).front();
  const Grid evidence = like(dark, [&](int x, int y) {
    return ink[y][x] - near_rules[x][y] - (ground[y][x] - lightest) / 3;
  });
  const int grain = sorted(ink)[lifted.pixels.size() / 2], peak = sorted(evidence).back();
  if (peak < std::min(kFaintest + kGrain * grain, kSure)) return lifted;
  const Grid clear =
      like(dark, [&](int x, int y) { return std::max(evidence[y][x] - peak / kFloor, 0); });
  const int gap = longer(dark) / kWidestGap;
  const auto [left, right] = heaviest_rows(transposed(clear), 0, lifted.height, gap);
  const auto [top, bottom] = heaviest_rows(clear, left, right, gap);
  int strongest = 0;
  for (int y = top; y < bottom; ++y)
    for (int x = left; x < right; ++x) strongest = std::max(strongest, ink[y][x]);
  for (int y = top; y < bottom; ++y)
    for (int x = left; x < right; ++x)
      lifted.at(x, y) = uint8_t(std::clamp(ink[y][x] - strongest / kFloor, 0, strongest / 2));
  return lifted;
}

bool is_cropped_tight(const Image &image) {
  const Image marks = ink_on_plain_paper(shrunk(image, kThumbnail, kThumbnail));
  const int peak = *std::max_element(marks.pixels.begin(), marks.pixels.end());
  const int middle = kThumbnail - 2 * kMargin;
  Row rows(kThumbnail), columns(kThumbnail);
  double strong = 0, marked = 0;
  for (int y = 0; y < kThumbnail; ++y)
    for (int x = 0; x < kThumbnail; ++x) {
      const bool is_strong = marks.at(x, y) > 4 * peak / 5;
      rows[y] |= is_strong, columns[x] |= is_strong;
      if (std::min(x, y) >= kMargin && std::max(x, y) < kMargin + middle)
        strong += is_strong, marked += marks.at(x, y) > peak / 4;
    }
  if (peak < kDeepestShadow || strong / (middle * middle) < kLeastInked) return false;
  if (image.height > 2 * image.width) return true;
  const auto count = [](const Row &row) { return std::accumulate(row.begin(), row.end(), 0); };
  return std::min(count(rows), count(columns)) > middle && marked / (middle * middle) < kMostInked;
}

} // namespace

Image lift_ink(const Image &grey) {
  const long long side = std::max(grey.width, grey.height);
  if (side <= kSmall || is_cropped_tight(grey)) return grey;
  Image ink = ink_of(grey);
  Box box{ink.width, ink.height, 0, 0};
  for (int y = 0; y < ink.height; ++y)
    for (int x = 0; x < ink.width; ++x)
      if (ink.at(x, y))
        box = {std::min(box.left, x), std::min(box.top, y), std::max(box.right, x + 1), y + 1};
  const int across = std::max(box.right - box.left, box.bottom - box.top);
  if (across <= 0 || across >= kFewest || side <= kWorking) return ink;
  const auto close = [&](int edge) { return int(edge * side / kWorking); };
  return ink_of(crop(grey, {close(box.left - across), close(box.top - across),
                            close(box.right + across), close(box.bottom + across)}));
}

} // namespace edgecnn

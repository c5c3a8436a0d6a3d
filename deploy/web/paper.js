// One digit lifted off real paper. Whatever darkness can be followed from an edge or a broad patch
// is a rule, a shadow or the table, and is taken away. The steps and the numbers are those of
// edgecnn's runtime/paper.py, which gives the reason for each. A grid is an array of rows.

import { inkOnPlainPaper } from "./digit.js";
import { blank, crop, highest, lowest, resize } from "./image.js";

const [SMALL, WORKING, FEWEST, THUMBNAIL, MARGIN] = [48, 384, 40, 32, 4];
const [DEEPEST_SHADOW, LEAST_INKED, MOST_INKED, RULE_RUN] = [140, 0.12, 0.8, 4];
const [THICKEST_RULE, THICKEST_STROKE, NARROWEST_SHADOW, WIDEST_GAP] = [32, 12, 6, 24];
const [SMALLEST_PATCH, FAINTEST, GRAIN, SURE, FLOOR] = [4, 12, 5, 64, 5];

function grid(width, height, value) {
  return Array.from({ length: height }, (_, y) => {
    const row = new Int16Array(width);
    for (let x = 0; x < width; x++) row[x] = value(x, y);
    return row;
  });
}

const like = (other, value) => grid(other[0].length, other.length, value);
const toGrid = ({ width, height, pixels }) => grid(width, height, (x, y) => pixels[y * width + x]);
const flipped = (rows) => [...rows].reverse();
const longer = (rows) => Math.max(rows.length, rows[0].length);
const over = (a, b) => Math.floor(a / b);
const sum = (values) => values.reduce((a, b) => a + b, 0);

// Written out, since it runs often, and a callback for each pixel takes several times as long.
function transposed(rows) {
  return Array.from(rows[0], (_, x) => {
    const column = new Int16Array(rows.length);
    for (let y = 0; y < rows.length; y++) column[y] = rows[y][x];
    return column;
  });
}

/** The greatest value within `reach` along a row, or else the least. */
function spread(row, reach, greatest) {
  for (let reached = 0, step; reached < reach; reached += step) {
    step = Math.min(reached + 1, reach - reached);
    const [before, last] = [row, row.length - 1];
    row = new Int16Array(row.length);
    for (let x = 0; x <= last; x++) {
      const left = before[Math.max(x - step, 0)];
      const right = before[Math.min(x + step, last)];
      row[x] = greatest ? Math.max(left, before[x], right) : Math.min(left, before[x], right);
    }
  }
  return row;
}

const widened = (rows) => rows.map((row) => spread(row, 1, true));

/** Each row without the peaks that are narrower than `width`. */
function opened(rows, width) {
  return rows.map((row) => spread(spread(row, width >> 1, false), width >> 1, true));
}

const openedBothWays = (rows, width) => transposed(opened(transposed(opened(rows, width)), width));

/** The darkness of `start`, carried down the rows as far as `dark` is no lighter. */
function follow(dark, start, run) {
  let above = start[0];
  return start.map((row, y) => {
    const from = y % run ? above : spread(above, 1, true);
    return (above = row.map((value, x) => Math.min(Math.max(value, from[x]), dark[y][x])));
  });
}

function darkness(image) {
  const grey = toGrid(image);
  const step = over(longer(grey), THICKEST_STROKE) || 1;
  let skew = 0;
  for (const row of [...grey, ...transposed(grey)]) {
    row.forEach((value, x) => {
      const [a, b] = [row[Math.max(x - step, 0)], row[Math.min(x + step, row.length - 1)]];
      skew += (value - Math.min(Math.max(value, Math.min(a, b)), Math.max(a, b))) ** 3;
    });
  }
  return skew > 0 ? grey : like(grey, (x, y) => 255 - grey[y][x]);
}

function rulesDown(dark) {
  const [right, bottom] = [dark[0].length - 1, dark.length - 1];
  const edges = like(dark, (x, y) => (x && y && x < right && y < bottom ? 0 : 255));
  const down = follow(dark, edges, RULE_RUN);
  const up = flipped(follow(flipped(dark), edges, RULE_RUN));
  const crossing = like(dark, (x, y) => Math.min(down[y][x], up[y][x]));
  const thick = opened(crossing, over(longer(dark), THICKEST_RULE));
  return like(dark, (x, y) => crossing[y][x] - thick[y][x]);
}

function groundOf(dark) {
  let ground = openedBothWays(dark, over(longer(dark), SMALLEST_PATCH));
  const stretch = over(Math.min(dark.length, dark[0].length), NARROWEST_SHADOW);
  for (let side = 0; side < 4; side++) {
    const [edge] = opened([dark[0]], stretch);
    ground[0] = ground[0].map((value, x) => Math.max(value, edge[x]));
    [ground, dark] = [follow(dark, ground, 1), dark].map((rows) => flipped(transposed(rows)));
  }
  return ground;
}

function withoutStrokes(ground) {
  const stroke = over(longer(ground), THICKEST_STROKE);
  const [right, bottom] = [ground[0].length - stroke, ground.length - stroke];
  const thick = openedBothWays(ground, stroke);
  const isInner = (x, y) => Math.min(x, y) >= stroke && x < right && y < bottom;
  return like(ground, (x, y) => (isInner(x, y) ? thick : ground)[y][x]);
}

/** The stretch with the most weight, of those that more than `gap` zeros part, with a margin. */
function heaviestRun(weights, gap) {
  let [first, last, weight, most, best] = [0, -gap - 1, 0, 0, []];
  weights.forEach((own, i) => {
    if (!own) return;
    if (i - last > gap) [first, weight] = [i, 0];
    [last, weight] = [i, weight + own];
    if (weight > most) [most, best] = [weight, [first, last + 1]];
  });
  return [Math.max(best[0] - (gap >> 1), 0), best[1] + (gap >> 1)];
}

function inkOf(image) {
  const side = Math.max(image.width, image.height, WORKING);
  const [width, height] = [image.width, image.height].map((n) => over(n * WORKING, side) || 1);
  const dark = darkness(resize(image, width, height, "bilinear"));
  const [down, across] = [rulesDown(dark), rulesDown(transposed(dark))];
  const rules = like(dark, (x, y) => down[y][x] + across[x][y]);
  const ground = groundOf(dark);
  const under = withoutStrokes(ground);
  const ink = like(dark, (x, y) => Math.max(dark[y][x] - rules[y][x] - under[y][x], 0));
  const nearRules = widened(transposed(widened(rules)));
  const lightest = lowest(ground.map(lowest));
  const doubt = (x, y) => nearRules[x][y] + over(ground[y][x] - lightest, 3);
  const evidence = like(dark, (x, y) => ink[y][x] - doubt(x, y));
  const lifted = blank(width, height, 1);
  const levels = lifted.pixels.map((_, i) => ink[over(i, width)][i % width]).sort();
  const peak = highest(evidence.map(highest));
  if (peak < Math.min(FAINTEST + GRAIN * levels[levels.length >> 1], SURE)) return lifted;
  const clear = like(dark, (x, y) => Math.max(evidence[y][x] - over(peak, FLOOR), 0));
  const gap = over(longer(dark), WIDEST_GAP);
  const columns = heaviestRun(transposed(clear).map(sum), gap);
  const rows = heaviestRun(clear.map((row) => sum(row.subarray(...columns))), gap);
  const box = ink.slice(...rows).map((row) => row.subarray(...columns));
  const strongest = highest(box.map(highest));
  const evened = (value) => Math.min(Math.max(value - over(strongest, FLOOR), 0), strongest >> 1);
  box.forEach((row, y) => lifted.pixels.set(row.map(evened), (rows[0] + y) * width + columns[0]));
  return lifted;
}

function isCroppedTight(image) {
  const marks = inkOnPlainPaper(resize(image, THUMBNAIL, THUMBNAIL, "bilinear"));
  const peak = highest(marks.pixels);
  const strong = over(4 * peak, 5);
  const middle = crop(marks, [0, THUMBNAIL], [0, THUMBNAIL], -MARGIN).pixels;
  const share = (level) => middle.filter((value) => value > level).length / middle.length;
  if (peak < DEEPEST_SHADOW || share(strong) < LEAST_INKED) return false;
  if (image.height > 2 * image.width) return true;
  const span = (rows) => rows.filter((row) => highest(row) > strong).length;
  const least = Math.min(span(toGrid(marks)), span(transposed(toGrid(marks))));
  return least > THUMBNAIL - 2 * MARGIN && share(peak >> 2) < MOST_INKED;
}

/** A grey picture's digit, on a plain ground. All is ground if the paper is blank. */
export function liftInk(image) {
  const side = Math.max(image.width, image.height);
  if (side <= SMALL || isCroppedTight(image)) return image;
  const ink = inkOf(image);
  if (side <= WORKING || !highest(ink.pixels)) return ink;
  const ranges = [transposed(toGrid(ink)), toGrid(ink)].map((rows) => {
    const isInked = rows.map((row) => highest(row) > 0);
    return [isInked.indexOf(true), isInked.lastIndexOf(true) + 1];
  });
  const across = highest(ranges.map(([start, end]) => end - start));
  if (across >= FEWEST) return ink;
  const full = (edge) => over(edge * side, WORKING);
  const close = ([start, end]) => [full(start - across), full(end + across)];
  return inkOf(crop(image, ...ranges.map(close)));
}

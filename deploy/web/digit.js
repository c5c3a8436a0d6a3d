// MNIST's normalization of a grey picture: light on black, 20 px, centred by mass in 28 x 28.

import { blank, lowest, resize } from "./image.js";

const [BOX, SIDE, FAINTEST] = [20, 28, 8];
const highest = (pixels) => pixels.reduce((a, b) => Math.max(a, b));
const median = (values) => Uint8Array.from(values).sort()[values.length >> 1];

function each({ width, height, pixels }, visit) {
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) visit(pixels[y * width + x], x, y);
  }
}

/** How far each pixel stands out from the paper, or null if the paper is blank. */
function inkOf(image) {
  const { width, height } = image;
  let { pixels } = image;
  const border = [];
  for (let x = 0; x < width; x++) border.push(pixels[x], pixels[(height - 1) * width + x]);
  for (let y = 0; y < height; y++) border.push(pixels[y * width], pixels[(y + 1) * width - 1]);
  let paper = median(border);
  const grain = median(border.map((value) => Math.abs(value - paper)));
  if (highest(pixels) - paper < paper - lowest(pixels)) {
    [pixels, paper] = [pixels.map((value) => 255 - value), 255 - paper];
  }
  const contrast = highest(pixels) - paper;
  const floor = paper + Math.min(3 * grain, contrast >> 1);
  return contrast < FAINTEST ? null : { ...image, pixels: pixels.map((v) => Math.max(v - floor, 0)) };
}

/** The range that holds all of the counts but for specks. */
function extent(counts) {
  let total = 0;
  const sums = counts.map((count) => (total += count));
  const spare = Math.floor(0.004 * total);
  return [sums.findIndex((sum) => sum > spare), sums.findIndex((sum) => sum >= total - spare) + 1];
}

function crop(image, [left, right], [top, bottom], margin) {
  const [x, y] = [Math.max(left - margin, 0), Math.max(top - margin, 0)];
  const width = Math.min(right + margin, image.width) - x;
  const out = blank(width, Math.min(bottom + margin, image.height) - y, 1);
  for (let row = 0; row < out.height; row++) {
    const start = (y + row) * image.width + x;
    out.pixels.set(image.pixels.subarray(start, start + width), row * width);
  }
  return out;
}

function fitBox(ink) {
  const counts = [new Uint32Array(ink.width), new Uint32Array(ink.height)];
  const threshold = highest(ink.pixels) >> 2;
  each(ink, (value, x, y) => {
    counts[0][x] += value > threshold;
    counts[1][y] += value > threshold;
  });
  const ranges = counts.map(extent);
  const [width, height] = ranges.map(([start, end]) => end - start);
  const longer = Math.max(width, height);
  if (longer >= BOX - 2 && longer <= BOX) return crop(ink, ...ranges, 1);
  const scaled = (n) => Math.max(1, Math.floor((2 * BOX * n + longer) / (2 * longer)));
  const box = crop(ink, ...ranges, 0);
  return resize(box, scaled(width), scaled(height), [0, width], [0, height], true);
}

export function normalizeDigit(image) {
  const out = blank(SIDE, SIDE, 1);
  const ink = inkOf(image);
  if (!ink) return out;
  const digit = fitBox(ink);
  const brightest = Math.max(highest(digit.pixels), 1);
  digit.pixels = digit.pixels.map((value) => (value * 255) / brightest);
  let [mass, momentX, momentY] = [0, 0, 0];
  each(digit, (value, x, y) => {
    [mass, momentX, momentY] = [mass + value, momentX + value * x, momentY + value * y];
  });
  const [left, top] = [momentX, momentY].map((moment) =>
    Math.floor(SIDE / 2 + 0.5 - moment / Math.max(mass, 1)),
  );
  each(digit, (value, x, y) => {
    const inside = [left + x, top + y].every((place) => place >= 0 && place < SIDE);
    if (inside) out.pixels[(top + y) * SIDE + left + x] = value;
  });
  return out;
}

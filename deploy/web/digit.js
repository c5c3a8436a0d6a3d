// MNIST's normalization of a digit on a plain ground: light on black, 20 px, centred by mass.

import { blank, crop, highest, lowest, resize } from "./image.js";

const [BOX, SIDE, FAINTEST, GRAIN, NOISE, SURE] = [20, 28, 8, 3, 8, 40];
const median = (values) => Uint8Array.from(values).sort()[values.length >> 1];

function each({ width, height, pixels }, visit) {
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) visit(pixels[y * width + x], x, y);
  }
}

/** How far each pixel stands out from the paper, which is what most of the border shows. */
export function inkOnPlainPaper(image) {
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
  if (contrast < Math.max(FAINTEST, Math.min(NOISE * grain, SURE))) return blank(width, height, 1);
  const floor = paper + Math.min(GRAIN * grain, contrast >> 1);
  return { ...image, pixels: pixels.map((v) => Math.max(v - floor, 0)) };
}

/** The range that holds all of the counts but for specks. */
function extent(counts) {
  let total = 0;
  const sums = counts.map((count) => (total += count));
  const spare = Math.floor(0.004 * total);
  return [sums.findIndex((sum) => sum > spare), sums.findIndex((sum) => sum >= total - spare) + 1];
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
  return resize(crop(ink, ...ranges), scaled(width), scaled(height), "bicubic");
}

export function normalizeDigit(image) {
  const out = blank(SIDE, SIDE, 1);
  const ink = inkOnPlainPaper(image);
  if (!highest(ink.pixels)) throw new Error("It is blank, with no digit to read.");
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

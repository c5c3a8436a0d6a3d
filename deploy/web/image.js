// Preprocessing, on images of the form { width, height, channels, pixels }.
// Canvas scaling differs between browsers, so the resize is done here, as Pillow or OpenCV does it.

// Pillow's fixed point. Even one level in one pixel can tip a close call in an int8 model.
const BITS = 22;

export function blank(width, height, channels) {
  return { width, height, channels, pixels: new Uint8Array(width * height * channels) };
}

export const lowest = (pixels) => pixels.reduce((a, b) => Math.min(a, b));
export const highest = (pixels) => pixels.reduce((a, b) => Math.max(a, b));

/** ImageData laid on white, or with `ink` on black if all that shows is light. */
export function opaque({ width, height, data }, ink) {
  const on = (paper) => {
    const image = blank(width, height, 3);
    for (let i = 0; i < width * height; i++) {
      const alpha = data[4 * i + 3];
      for (let c = 0; c < 3; c++) {
        image.pixels[3 * i + c] = (data[4 * i + c] * alpha + paper * (255 - alpha) + 127) / 255;
      }
    }
    return image;
  };
  const image = on(255);
  return ink && lowest(grey(image).pixels) >= 192 ? on(0) : image;
}

export function grey({ width, height, pixels }) {
  const out = blank(width, height, 1);
  for (let i = 0; i < out.pixels.length; i++) {
    const sum = 19595 * pixels[3 * i] + 38470 * pixels[3 * i + 1] + 7471 * pixels[3 * i + 2];
    out.pixels[i] = (sum + 32768) >> 16;
  }
  return out;
}

const sinc = (x) => (x === 0 ? 1 : Math.sin(Math.PI * x) / (Math.PI * x));
const cubic = (a) => (x) =>
  x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : a * (((x - 5) * x + 8) * x - 4);
// Each filter's reach and its weight at a distance within that.
const PILLOWS = {
  bilinear: [1, (x) => 1 - x],
  bicubic: [2, cubic(-0.5)],
  lanczos: [3, (x) => sinc(x) * sinc(x / 3)],
};
const OPENCVS = { "opencv-linear": [1, (x) => 1 - x], "opencv-cubic": [2, cubic(-0.75)] };
export const METHODS = ["nearest", "opencv-nearest", ...Object.keys({ ...PILLOWS, ...OPENCVS })];

// Resamples the rows with antialiasing, and transposes. A second call then does the columns and
// turns the picture back. Of a row that would be `made` long, `size` pixels from `offset` are kept.
function smoothRows({ width, height, channels, pixels }, [made, offset, size], method) {
  const out = blank(height, size, channels);
  const edges = [offset, offset + size].map((edge) => (edge * width) / made);
  // Python passes Pillow a box, in floats, only for bilinear.
  const [start, end] = method === "bilinear" ? edges.map(Math.fround) : edges;
  const step = (end - start) / size;
  const scale = Math.max(step, 1);
  const [reach, filter] = PILLOWS[method];
  for (let i = 0; i < size; i++) {
    const centre = start + (i + 0.5) * step;
    const first = Math.max(0, Math.trunc(centre - reach * scale + 0.5));
    const length = Math.min(width, Math.trunc(centre + reach * scale + 0.5)) - first;
    const weights = Float64Array.from({ length }, (_, k) => {
      const x = Math.abs(first + k + 0.5 - centre) / scale;
      return x < reach ? filter(x) : 0;
    });
    const total = weights.reduce((a, b) => a + b);
    const fixed = Int32Array.from(weights, (weight) => Math.round((weight / total) * 2 ** BITS));
    for (let y = 0; y < height; y++) {
      for (let c = 0; c < channels; c++) {
        const row = (y * width + first) * channels + c;
        let sum = 1 << (BITS - 1);
        for (let k = 0; k < length; k++) sum += fixed[k] * pixels[row + k * channels];
        out.pixels[(i * height + y) * channels + c] = Math.min(255, Math.max(0, sum >> BITS));
      }
    }
  }
  return out;
}

/** Without antialiasing: for each kept pixel, the [place, weight] of those it is made from. */
function taps(had, [made, offset, size], method) {
  const inside = (place) => Math.min(Math.max(Math.trunc(place), 0), had - 1);
  const kept = Array.from({ length: size }, (_, i) => offset + i);
  if (method === "nearest") {
    let place = had / made / 2; // Pillow adds its steps up, and their rounding decides the ties
    const next = () => [place, (place += had / made)][0];
    for (let i = 0; i < offset; i++) next();
    return kept.map(() => [[inside(next()), 1]]);
  }
  const step = 1 / (made / had); // rounded as OpenCV rounds it
  if (method === "opencv-nearest") return kept.map((i) => [[inside(i * step), 1]]);
  const [reach, filter] = OPENCVS[method];
  return kept.map((i) => {
    const centre = (i + 0.5) * step - 0.5;
    const places = Array.from({ length: 2 * reach }, (_, k) => Math.floor(centre) + 1 - reach + k);
    return places.map((place) => [inside(place), filter(Math.abs(place - centre))]);
  });
}

/** `across` and `down` are each the new length, and the offset and size of the part to keep. */
function resizePart(image, across, down, method) {
  if (method in PILLOWS) return smoothRows(smoothRows(image, across, method), down, method);
  const { width, height, channels, pixels } = image;
  const out = blank(across[2], down[2], channels);
  const [columns, rows] = [taps(width, across, method), taps(height, down, method)];
  out.pixels = out.pixels.map((_, i) => {
    const place = Math.floor(i / channels);
    let sum = 0;
    for (const [y, a] of rows[Math.floor(place / out.width)]) {
      for (const [x, b] of columns[place % out.width]) {
        sum += a * b * pixels[(y * width + x) * channels + (i % channels)];
      }
    }
    return Math.min(255, Math.max(0, sum + 0.5));
  });
  return out;
}

export function resize(image, width, height, method) {
  return resizePart(image, [width, 0, width], [height, 0, height], method);
}

/** As much of a grey picture as lies in these ranges, each with a margin. */
export function crop(image, [left, right], [top, bottom], margin = 0) {
  const [x, y] = [Math.max(left - margin, 0), Math.max(top - margin, 0)];
  const width = Math.min(right + margin, image.width) - x;
  const out = blank(width, Math.min(bottom + margin, image.height) - y, 1);
  for (let row = 0; row < out.height; row++) {
    const start = (y + row) * image.width + x;
    out.pixels.set(image.pixels.subarray(start, start + width), row * width);
  }
  return out;
}

export function resizeAndCrop(image, rule) {
  const part = (side, kept) => {
    const share = rule.squash ? [1, 1] : [side, Math.min(image.width, image.height)];
    const made = rule.shorter_side ? Math.floor((share[0] * rule.shorter_side) / share[1]) : kept;
    const goesUp = rule.crop_rounding === "even" && (made - kept) % 4 === 3;
    return [made, Math.floor((made - kept) / 2) + goesUp, kept];
  };
  const [across, down] = [part(image.width, rule.width), part(image.height, rule.height)];
  return resizePart(image, across, down, rule.interpolation);
}

export function resizeAndPad(image, rule) {
  const scale = Math.min(rule.width / image.width, rule.height / image.height);
  const [width, height] = [image.width * scale, image.height * scale].map((side) =>
    Math.max(1, Math.round(side) - (side % 2 === 0.5)), // halves go to even
  );
  const { pixels, channels } = resize(image, width, height, rule.interpolation);
  const out = blank(rule.width, rule.height, channels);
  const corner = ((rule.height - height) >> 1) * rule.width + ((rule.width - width) >> 1);
  out.pixels.fill(rule.pad);
  for (let y = 0; y < height; y++) {
    const row = pixels.subarray(y * width * channels, (y + 1) * width * channels);
    out.pixels.set(row, (corner + y * rule.width) * channels);
  }
  return out;
}

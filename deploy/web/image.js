// Preprocessing, on images of the form { width, height, channels, pixels }.
// Canvas scaling differs between browsers, so the resize is done here, as Pillow does it.

// Pillow's fixed point. Even one level in one pixel can tip a close call in an int8 model.
const BITS = 22;

export function blank(width, height, channels) {
  return { width, height, channels, pixels: new Uint8Array(width * height * channels) };
}

export const lowest = (pixels) => pixels.reduce((a, b) => Math.min(a, b));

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

function filter(x, bicubic) {
  if (!bicubic) return Math.max(0, 1 - x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

// Resamples the rows and transposes, so that a second call does the columns and turns it back.
function resampleRows({ width, height, channels, pixels }, size, [start, end], bicubic) {
  const out = blank(height, size, channels);
  const step = (end - start) / size;
  const scale = Math.max(step, 1);
  const reach = (bicubic ? 2 : 1) * scale;
  for (let i = 0; i < size; i++) {
    const centre = start + (i + 0.5) * step;
    const first = Math.max(0, Math.trunc(centre - reach + 0.5));
    const length = Math.min(width, Math.trunc(centre + reach + 0.5)) - first;
    const weights = Float64Array.from({ length }, (_, k) =>
      filter(Math.abs(first + k + 0.5 - centre) / scale, bicubic),
    );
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

/** The part of `image` between `columns` and between `rows`, at a new size. */
export function resize(image, width, height, columns, rows, bicubic) {
  return resampleRows(resampleRows(image, width, columns, bicubic), height, rows, bicubic);
}

export function resizeAndCrop(image, rule) {
  const bicubic = rule.interpolation === "bicubic";
  const span = (side, crop) => {
    if (rule.shorter_side === null) return [0, side];
    const scaled = Math.floor((side * rule.shorter_side) / Math.min(image.width, image.height));
    const spare = scaled - crop;
    const start = Math.floor(spare / 2) + (spare % 4 === 3); // halves go to even
    const edges = [(start * side) / scaled, ((start + crop) * side) / scaled];
    return bicubic ? edges : edges.map(Math.fround); // Python passes only bilinear a float box
  };
  const [columns, rows] = [span(image.width, rule.width), span(image.height, rule.height)];
  return resize(image, rule.width, rule.height, columns, rows, bicubic);
}

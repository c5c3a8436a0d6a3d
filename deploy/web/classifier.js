// Runs a model file from `edgecnn export`, with the labels and preprocessing on its card.

import { normalizeDigit } from "./digit.js";
import { blank, grey, opaque, resizeAndCrop } from "./image.js";
import * as ort from "./ort/ort.wasm.min.js";

/** The fields of a protobuf message that have a length, as [number, bytes]. */
function* fields(bytes) {
  let position = 0;
  const varint = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      value += (bytes[position] & 127) * scale;
      if (!(bytes[position++] & 128)) return value;
    }
  };
  while (position < bytes.length) {
    const [tag, length] = [varint(), varint()];
    if ((tag & 7) === 2) yield [tag >> 3, bytes.subarray(position, (position += length))];
  }
}

// onnxruntime-web does not expose a model's metadata, which is its field 14.
function readCard(bytes) {
  for (const [number, entry] of fields(bytes)) {
    if (number !== 14) continue;
    const [key, value] = [...fields(entry)].map(([, text]) => new TextDecoder().decode(text));
    if (key === "edgecnn") return JSON.parse(value);
  }
  throw new Error("The model has no card.");
}

function probeImage() {
  const image = blank(320, 240, 3);
  image.pixels = image.pixels.map((_, i) => {
    const [c, x, y] = [i % 3, Math.floor(i / 3) % 320, Math.floor(i / 960)];
    const ring = Math.abs((x - 130) ** 2 + 2 * (y - 100) ** 2 - 6400) < 2400;
    const stem = Math.abs(4 * x - 920 + y) < 60 && y > 40;
    return (((x * (c + 1) + y * (3 - c)) >> 2) % 96) + (ring || stem ? 159 - 40 * c : 0);
  });
  return image;
}

function toProbabilities(output, kind) {
  const values = output.length > 1 ? output : [kind === "sigmoid" ? 1 - output[0] : 0, output[0]];
  if (kind !== "logits") return values;
  const highest = values.reduce((a, b) => Math.max(a, b));
  const powers = values.map((value) => Math.exp(value - highest));
  const total = powers.reduce((a, b) => a + b);
  return powers.map((power) => power / total);
}

/** A Blob, canvas or video frame, upright. */
async function toImageData(source) {
  const bitmap = await createImageBitmap(source, { colorSpaceConversion: "none" });
  const canvas = new OffscreenCanvas(bitmap.width, bitmap.height);
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.drawImage(bitmap, 0, 0);
  bitmap.close();
  return context.getImageData(0, 0, canvas.width, canvas.height);
}

export async function loadClassifier(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`Cannot load ${url} (${response.status}).`);
  const bytes = new Uint8Array(await response.arrayBuffer());
  const card = readCard(bytes);
  if (card.version !== 1 || card.input !== "uint8-nhwc") {
    throw new Error("This page reads version 1 cards with uint8-nhwc input.");
  }
  const rule = card.preprocessing;
  const beside = (name) => new URL(`ort/${name}`, import.meta.url).href;
  ort.env.wasm.wasmPaths = {
    mjs: beside("ort-wasm-simd-threaded.js"),
    wasm: beside("ort-wasm-simd-threaded.wasm"),
  };
  if (!globalThis.crossOriginIsolated) ort.env.wasm.numThreads = 1; // threads need isolation
  const session = await ort.InferenceSession.create(bytes);
  let queue = Promise.resolve(); // a session takes one run at a time

  async function run(rgb) {
    const source = rule.mean.length === 1 ? grey(rgb) : rgb;
    const { pixels, channels } = rule.digit ? normalizeDigit(source) : resizeAndCrop(source, rule);
    const image = new ort.Tensor("uint8", pixels, [1, rule.height, rule.width, channels]);
    const turn = queue.then(() => session.run({ image }));
    queue = turn.catch(() => {});
    const output = [...(await turn).logits.data];
    if (!output.every(Number.isFinite)) throw new Error("The model's output holds NaN.");
    return output;
  }

  return {
    card,
    /** The likeliest classes, best first, as { index, label, probability }. */
    async predict(source, count = 5) {
      const output = await run(opaque(await toImageData(source), rule.digit));
      return toProbabilities(output, card.output)
        .map((probability, index) => ({ index, label: card.labels[index], probability }))
        .sort((a, b) => b.probability - a.probability)
        .slice(0, count);
    },
    /** Whether this browser gets the answer that the card expects for its probe image. */
    async selfTest() {
      const { output, tolerance } = card.probe;
      return (await run(probeImage())).every((x, i) => Math.abs(x - output[i]) <= tolerance);
    },
  };
}

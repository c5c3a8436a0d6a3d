// Runs a model file from `edgecnn export`, with the labels and preprocessing on its card.

import { toImageData } from "./decode.js";
import { normalizeDigit } from "./digit.js";
import { METHODS, blank, grey, highest, opaque, resizeAndCrop, resizeAndPad } from "./image.js";
import { liftInk } from "./paper.js";
import { openSession } from "./session.js";

const FIRST_FIELDS = ["height", "width", "mean", "std", "shorter_side", "interpolation", "digit"];
const OUTPUTS = ["logits", "probabilities", "sigmoid", "multi-label", "multi-label-logits"];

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
  if (kind === "multi-label") return output;
  if (kind === "multi-label-logits") return output.map((value) => 1 / (1 + Math.exp(-value)));
  const values = output.length > 1 ? output : [kind === "sigmoid" ? 1 - output[0] : 0, output[0]];
  const peak = highest(values);
  const shares = kind === "logits" ? values.map((value) => Math.exp(value - peak)) : values;
  const total = shares.reduce((a, b) => a + b);
  return shares.map((share) => share / (total || 1));
}

/** The card's preprocessing, with what version 1 leaves out. Throws if it cannot be followed. */
function ruleOf({ version, input, output, preprocessing }) {
  const defaults = { bgr: false, pad: null, squash: false, crop_rounding: "even", bit_depth: null };
  const known = [...FIRST_FIELDS, ...Object.keys(defaults)];
  const isKnown =
    Object.keys(preprocessing).every((key) => known.includes(key)) &&
    METHODS.includes(preprocessing.interpolation) &&
    OUTPUTS.includes(output);
  if (!(version <= 2) || input !== "uint8-nhwc" || !isKnown) {
    throw new Error("This page reads cards up to version 2, with uint8-nhwc input.");
  }
  return { ...defaults, ...preprocessing };
}

/** Without `threads`, it takes the count that times fastest in this browser. */
export async function loadClassifier(url, { threads } = {}) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`Cannot load ${url} (${response.status}).`);
  const bytes = new Uint8Array(await response.arrayBuffer());
  const card = readCard(bytes);
  const rule = ruleOf(card);
  const session = await openSession(bytes, [1, rule.height, rule.width, rule.mean.length], threads);
  let queue = Promise.resolve(); // a session takes one run at a time

  function prepare(rgb, isOnPaper) {
    const image = rule.mean.length === 1 ? grey(rgb) : rgb;
    if (rule.digit) return normalizeDigit(isOnPaper ? liftInk(image) : image);
    return rule.pad === null ? resizeAndCrop(image, rule) : resizeAndPad(image, rule);
  }

  async function run({ pixels }) {
    const turn = queue.then(() => session.run(pixels));
    queue = turn.catch(() => {});
    const { logits, distance } = await turn;
    const output = [...logits.data];
    if (!output.every(Number.isFinite)) throw new Error("The model's output holds NaN.");
    const threshold = card.known_threshold ?? null;
    return { output, known: threshold === null ? null : distance.data[0] <= threshold };
  }

  return {
    card,
    threads: session.threads,
    /** Whether each class has a sigmoid of its own, so that a picture may show any number. */
    isMultiLabel: card.output.startsWith("multi-label"),
    /**
     * The likeliest classes, best first, as { index, label, probability, known }. In each, `known` is
     * false if the picture seems to show none of the classes, and null if the file cannot tell.
     */
    async predict(source, count = 5) {
      const { output, known } = await run(prepare(opaque(await toImageData(source), rule.digit), true));
      return toProbabilities(output, card.output)
        .map((probability, index) => ({ index, label: card.labels[index], probability, known }))
        .sort((a, b) => b.probability - a.probability)
        .slice(0, count);
    },
    /** Whether this browser gets the answer that the card expects for its probe image. */
    async selfTest() {
      const { output, tolerance } = card.probe;
      const { output: found } = await run(prepare(probeImage(), false));
      return found.every((x, i) => Math.abs(x - output[i]) <= tolerance);
    },
  };
}

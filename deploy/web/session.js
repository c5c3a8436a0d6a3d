// Opens a model in onnxruntime-web, on the number of threads that times fastest.

const MOST_THREADS = 8; // each is a worker with a stack of its own, and more gain little
const TURN = 5; // timed runs, whose median ignores the first, cold one
const LONG_RUN = 60; // milliseconds; a run this long always gains from all the threads
const SHORT_RUN = 0.5; // and one this short is over before a second thread has woken
const CLEAR_WIN = 1.03; // less is within the noise of a turn

/** The library fixes its threads as it starts, so each count gets a copy of its own. */
async function open(bytes, shape, threads) {
  const beside = (name) => new URL(`ort/${name}`, import.meta.url).href;
  const ort = await import(`${beside("ort.wasm.min.js")}?threads=${threads}`);
  ort.env.wasm.numThreads = threads;
  ort.env.wasm.wasmPaths = {
    mjs: beside("ort-wasm-simd-threaded.js"),
    wasm: beside("ort-wasm-simd-threaded.wasm"),
  };
  const session = await ort.InferenceSession.create(bytes);
  return {
    threads,
    release: () => session.release(),
    run: (pixels) => session.run({ image: new ort.Tensor("uint8", pixels, shape) }),
  };
}

async function milliseconds(session, shape) {
  const pixels = new Uint8Array(shape.reduce((a, b) => a * b));
  const times = [];
  while (times.length < TURN) {
    const start = performance.now();
    await session.run(pixels);
    times.push(performance.now() - start);
    if (times.length > 1 && Math.min(...times) > LONG_RUN) break;
  }
  return times.sort((a, b) => a - b)[(times.length - 1) >> 1];
}

/** A session for uint8 inputs of this shape. It halves the threads for as long as that pays. */
export async function openSession(bytes, shape, threads) {
  if (!globalThis.crossOriginIsolated) return open(bytes, shape, 1); // threads need isolation
  let best = await open(bytes, shape, threads ?? Math.min(navigator.hardwareConcurrency, MOST_THREADS));
  while (!threads && best.threads > 1) {
    const time = await milliseconds(best, shape);
    if (time > LONG_RUN) break;
    const rival = await open(bytes, shape, time < SHORT_RUN ? 1 : best.threads >> 1);
    const isFaster = time < SHORT_RUN || (await milliseconds(rival, shape)) * CLEAR_WIN < time;
    await (isFaster ? best : rival).release();
    if (!isFaster) break;
    best = rival;
  }
  return best;
}

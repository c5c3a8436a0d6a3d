// A Blob, canvas or video frame as upright sRGB pixels.

const DARKEST = 64; // a real 16-bit picture has something brighter than a quarter of white

/** A PNG's bits for a sample, and whether it has a colour profile. Null for anything else. */
async function pngHeader(source) {
  if (!(source instanceof Blob)) return null;
  const head = new TextDecoder("latin1").decode(await source.slice(0, 1 << 16).arrayBuffer());
  if (!head.startsWith("PNG", 1)) return null;
  return { bits: head.charCodeAt(24), hasProfile: head.split("IDAT")[0].includes("iCCP") };
}

function drawn(picture) {
  const { width, height } = picture;
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.drawImage(picture, 0, 0);
  return context.getImageData(0, 0, width, height);
}

/** A canvas drops the colours of transparent pixels, and a video frame keeps them. */
async function withoutAlpha(source, options) {
  const bitmap = await createImageBitmap(source, { ...options, premultiplyAlpha: "none" });
  const frame = new VideoFrame(bitmap, { timestamp: 0 });
  const image = new ImageData(bitmap.width, bitmap.height);
  const { data } = image;
  await frame.copyTo(data); // asking for a format would multiply by the alpha after all
  for (let i = 0; i < data.length; i += 4) {
    if (frame.format.startsWith("BGR")) [data[i], data[i + 2]] = [data[i + 2], data[i]];
    data[i + 3] = 255;
  }
  frame.close();
  bitmap.close();
  return image;
}

export async function toImageData(source) {
  const png = await pngHeader(source);
  // A browser would also follow a PNG's gamma, which Python and C++ leave alone.
  const options = { colorSpaceConversion: png && !png.hasProfile ? "none" : "default" };
  const bitmap = await createImageBitmap(source, options);
  let image = drawn(bitmap);
  bitmap.close();
  // Screen grabs and cameras leave the alpha channel at zero, which is then no transparency.
  if (source instanceof Blob && !image.data.some((value, i) => i % 4 === 3 && value)) {
    image = await withoutAlpha(source, options);
  }
  if (png?.bits === 16 && image.data.every((value, i) => i % 4 === 3 || value < DARKEST)) {
    throw new Error("A browser loses the low bits that its sensor data is in. Save it with 8.");
  }
  return image;
}

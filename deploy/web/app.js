import { loadClassifier } from "./classifier.js";

const $ = (id) => document.getElementById(id);
const pen = $("sketch").getContext("2d");
let classifier;
let latest = 0;

function report(message, isError = false) {
  $("status").textContent = message;
  $("status").classList.toggle("error", isError);
}

function clearAnswer() {
  $("guesses").replaceChildren();
  $("unknown").hidden = true;
}

/** Show one of the stage's children, and let go of the camera unless that is the one. */
function show(id) {
  for (const child of $("stage").children) child.hidden = child.id !== id;
  for (const track of $("video").srcObject?.getTracks() ?? []) track.stop();
  $("video").srcObject = null;
  clearAnswer();
  latest++;
}

async function classify(source) {
  const [turn, start] = [++latest, performance.now()];
  try {
    const guesses = await classifier.predict(source, Infinity);
    if (turn !== latest) return;
    const shown = guesses.filter((guess) => guess.probability >= 0.5).map((guess) => guess.label);
    const labels = classifier.isMultiLabel ? `Labels: ${shown.join(", ") || "none"}. ` : "";
    $("guesses").replaceChildren(...guesses.slice(0, 5).map(row));
    $("unknown").hidden = guesses[0].known !== false;
    report(`${labels}${(performance.now() - start).toFixed(1)} ms, from picture to answer`);
  } catch (error) {
    if (turn !== latest) return;
    clearAnswer();
    report(`That picture cannot be read. ${error.message}`, true);
  }
}

function row({ label, probability }) {
  const item = $("guess").content.cloneNode(true);
  item.querySelector("span").textContent = label;
  item.querySelector("output").textContent = `${(100 * probability).toFixed(1)}%`;
  item.querySelector("meter").value = probability;
  return item;
}

function openFile(file) {
  if (!file || !classifier) return;
  show("photo");
  URL.revokeObjectURL($("photo").src);
  $("photo").src = URL.createObjectURL(file);
  classify(file);
}

async function openCamera() {
  show("video");
  const turn = latest;
  try {
    if (!navigator.mediaDevices) throw new Error("It needs HTTPS or localhost.");
    const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
    if (turn !== latest) return stream.getTracks().forEach((track) => track.stop());
    $("video").srcObject = stream;
    await $("video").play();
    while ($("video").srcObject === stream) {
      await classify($("video"));
      await new Promise((resume) => setTimeout(resume, 100));
    }
  } catch (error) {
    if (turn === latest) report(`The camera is unavailable. ${error.message}`, true);
  }
}

function openSketch() {
  show("sketch");
  pen.reset();
  Object.assign(pen, { lineWidth: 18, lineCap: "round", lineJoin: "round" });
  report("Draw with a finger or the mouse. Press Draw again to clear.");
}

function stroke(event) {
  if (!event.buttons) return;
  const scale = $("sketch").width / $("sketch").clientWidth;
  if (event.type === "pointerdown") {
    $("sketch").setPointerCapture(event.pointerId);
    pen.beginPath();
  }
  pen.lineTo(event.offsetX * scale, event.offsetY * scale);
  pen.stroke();
}

$("choose").addEventListener("click", () => $("file").click());
$("file").addEventListener("change", (event) => {
  openFile(event.target.files[0]);
  event.target.value = "";
});
$("camera").addEventListener("click", openCamera);
$("draw").addEventListener("click", openSketch);
$("sketch").addEventListener("pointerdown", stroke);
$("sketch").addEventListener("pointermove", stroke);
$("sketch").addEventListener("pointerup", () => classify($("sketch")));
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  openFile(event.dataTransfer.files[0]);
});

try {
  const loaded = await loadClassifier("model.onnx");
  if (!(await loaded.selfTest())) throw new Error("The model fails its self-test in this browser.");
  classifier = loaded;
  const { source, labels, precision, preprocessing } = classifier.card;
  $("about").textContent = `${source.name}, ${precision}, ${labels.length} classes. Self-test passed.`;
  $("controls").disabled = false;
  if (preprocessing.digit) openSketch();
  else report("Pictures stay on this device.");
} catch (error) {
  report(error.message, true);
}

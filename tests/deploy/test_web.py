import contextlib
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pytest
from playwright.sync_api import Error, expect

import edgecnn
from tests.helpers import AWKWARD_LABELS, local_site, photo

pytestmark = pytest.mark.heavy

CLASSIFY = """async () => {
  const classifier = await (await import("./classifier.js")).loadClassifier("model.onnx");
  const found = [];
  for (const file of document.getElementById("many").files)
    found.push((await classifier.predict(file))[0].index);
  return found;
}"""
PROBABILITIES = """async (model) => {
  const classifier = await (await import("./classifier.js")).loadClassifier(model);
  if (!(await classifier.selfTest())) throw new Error("It fails its self-test.");
  const inOrder = (guesses) => guesses.sort((a, b) => a.index - b.index).map((x) => x.probability);
  const found = [];
  for (const file of document.getElementById("many").files)
    found.push(await classifier.predict(file, Infinity).then(inOrder, (error) => error.message));
  return found;
}"""
THREADS = """async (threads) => {
  const classifier = await (await import("./classifier.js")).loadClassifier("model.onnx", threads);
  return [classifier.threads, await classifier.selfTest()];
}"""


class Isolating(SimpleHTTPRequestHandler):
    """With the headers that let a page have threads."""

    def end_headers(self):
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()


@contextlib.contextmanager
def opened(page, model, folder, answering=SimpleHTTPRequestHandler):
    edgecnn.package(model, target="web", out=folder)
    with local_site(partial(answering, directory=folder)) as address:
        home = f"{address}/"
        page.goto(home)
        expect(page.locator("#about")).to_contain_text("Self-test passed", timeout=60_000)
        yield
    assert all(url.startswith((home, "blob:", "data:")) for url in page.requested)


def test_it_agrees_with_python(page, real, tmp_path):
    model, answers = real.model, real.answers
    if model.name == "resnet.int8.onnx":  # WebAssembly rounds its int8 a little differently
        model = model.with_name("resnet.fp32.onnx")
        answers = np.array([x.index for x in edgecnn.Predictor(model).predict_batch(real.images)])
    with opened(page, model, tmp_path):
        page.evaluate("document.body.innerHTML = '<input id=many type=file multiple>'")
        page.set_input_files("#many", real.images)
        assert np.mean(page.evaluate(CLASSIFY) == answers) >= 0.99


def test_int8_of_a_modern_network_on_an_isolated_page(page, modern, tmp_path):
    with opened(page, modern[0], tmp_path, Isolating):
        assert page.evaluate(THREADS, {"threads": 2}) == [2, True]
        threads, passes = page.evaluate(THREADS, {})
        assert passes and 1 <= threads <= page.evaluate("navigator.hardwareConcurrency")


@pytest.mark.parametrize("width", [360, 1280])
def test_drawing_a_seven(page, exported, tmp_path, width):
    page.set_viewport_size({"width": width, "height": 740})
    with opened(page, exported["fp32"], tmp_path):
        box = page.locator("#sketch").bounding_box()
        for x, y in [(0.3, 0.25), (0.7, 0.25), (0.45, 0.8)]:
            page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=5)
            if x == 0.3:
                page.mouse.down()
        page.mouse.up()
        expect(page.locator("#guesses span").first).to_have_text("7")
        expect(page.locator("#guesses li")).to_have_count(5)
        expect(page.locator("#status")).to_contain_text("ms")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.screenshot(path=tmp_path / "page.png")


def test_photos_the_camera_and_labels_as_text(page, colour_model, tmp_path):
    photo().save(tmp_path / "photo.jpg")
    (tmp_path / "bad.jpg").write_text("no picture")
    with opened(page, colour_model, tmp_path / "app"):
        page.set_input_files("#file", tmp_path / "photo.jpg")
        expect(page.locator("#guesses li")).to_have_count(3)
        assert set(page.locator("#guesses span").all_text_contents()) == set(AWKWARD_LABELS)
        page.set_input_files("#file", tmp_path / "bad.jpg")
        expect(page.locator("#status")).to_contain_text("cannot be read")
        page.click("#camera")
        expect(page.locator("#guesses li")).to_have_count(3)


def test_every_card_and_kind_of_picture(page, variety, paper, tmp_path):
    with opened(page, paper[0], tmp_path):
        page.evaluate("document.body.innerHTML = '<input id=many type=file multiple>'")
        for model, paths, expected in (*variety.cases, paper):
            page.set_input_files("#many", paths)
            found = page.evaluate(PROBABILITIES, shutil.copy(model, tmp_path).rpartition("/")[2])
            for path, own, right in zip(paths, found, expected, strict=True):
                if right is None or path.name == "declared":  # a browser has only 8 of its 16 bits
                    assert isinstance(own, str), (model, path)
                else:
                    np.testing.assert_allclose(own, right, atol=5e-3, err_msg=f"{model} {path}")
        for model in variety.unknown:
            with pytest.raises(Error, match="up to version 2"):
                page.evaluate(PROBABILITIES, shutil.copy(model, tmp_path).rpartition("/")[2])


def test_pictures_of_no_class(page, wary, tmp_path):
    with opened(page, wary.model, tmp_path):
        for picture, is_shown in zip(
            [*wary.pictures, wary.pictures[0]], [False, True, False], strict=True
        ):
            page.set_input_files("#file", picture)
            expect(page.locator("#guesses li")).to_have_count(5)
            expect(page.get_by_text("None of these")).to_be_visible(visible=is_shown)

import shutil

import pytest
import torch

import edgecnn
from tests.helpers import AWKWARD_LABELS, RGB, refused, small_cnn


@pytest.fixture(scope="module")
def awkward(tmp_path_factory, colour_model, colours):
    """A page about two files that disagree, with markup in every name."""
    folder, other = tmp_path_factory.mktemp("report"), small_cnn()
    with torch.no_grad():
        other[-1].weight.neg_(), other[-1].bias.neg_()
    file = edgecnn.export(other, out=folder, name="other", labels=AWKWARD_LABELS, **RGB).fastest
    (folder / "images").mkdir()
    for i, path in enumerate(colours.rglob("1*.png")):
        shutil.copy(path, folder / "images" / f"&lt;i&gt;{i}.png")
    named = file.rename(folder / "a&amp;$b^$.onnx")
    return edgecnn.report(colour_model, named, data=folder / "images", out=folder / "page.html")


def test_names_stay_text(awkward):
    html = awkward.page.read_text("utf-8")
    assert awkward.files[1].comparison.agreement == 0
    assert "a&amp;amp;$b^$.onnx" in html and "<script" not in html and "</script" not in html


def test_files_must_share_their_labels(exported, colour_model, tmp_path):
    command = "report", exported["fp32"], colour_model, "--out", tmp_path / "page.html"
    assert "other labels" in refused(*command) and not any(tmp_path.iterdir())


@pytest.mark.heavy
def test_in_a_browser(page, exported, awkward, tmp_path):
    digits = edgecnn.report(exported["int8"], exported["fp32"], out=tmp_path / "digits.html")
    assert digits.files[0].file == exported["fp32"] and digits.files[1].comparison.accuracy > 98
    page.set_viewport_size({"width": 360, "height": 740})
    for report in (digits, awkward):
        page.goto(report.page.as_uri())
        drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
        assert len(drawn) >= 3 and all(drawn)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert "&lt;i&gt;" in page.inner_text("body") and not page.locator("b:text('\"x\"')").count()
    assert all(url.startswith(("file:", "data:")) for url in page.requested)

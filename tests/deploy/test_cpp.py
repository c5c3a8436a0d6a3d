import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.distance import pdist
from torch import nn

import edgecnn
from tests.helpers import AWKWARD_LABELS, RGB, json_lines, photo, program, provided, run

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def classify(tmp_path_factory, colour_model):
    """Built once: the program is the same for every model."""
    app, cmake = tmp_path_factory.mktemp("cpp"), program("cmake")
    edgecnn.package(colour_model, target="cpp", out=app)
    strict = "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"
    run(cmake, "-B", "build", f"-DCMAKE_PREFIX_PATH={provided('ORT_CPP')}", strict, cwd=app)
    run(cmake, "--build", "build", "--parallel", 2, cwd=app)
    run("ctest", "--no-tests=error", cwd=app / "build")
    return app / "build" / "classify"


def test_it_agrees_with_python(classify, real):
    run(classify, real.model, "--self-test")
    found = [line["index"] for line in json_lines(run(classify, real.model, *real.images))]
    assert np.mean(found == real.answers) >= 0.99


def test_turned_photos_and_bad_files(classify, tmp_path):
    torch.manual_seed(0)  # a dense layer on the pixels, since pooling would not notice a turn
    module = nn.Sequential(nn.AvgPool2d(4), nn.Flatten(), nn.Linear(192, 3))
    model = edgecnn.export(module, out=tmp_path, labels=AWKWARD_LABELS, resize=40, **RGB).fastest
    paths = [tmp_path / f"{orientation}.jpg" for orientation in range(1, 9)]
    for orientation, path in enumerate(paths, 1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        photo().save(path, exif=exif)
    photo().convert("CMYK").save(paths[0])
    (tmp_path / "cut.jpg").write_bytes(paths[1].read_bytes()[:-200])
    *lines, failed = json_lines(run(classify, model, tmp_path / "cut.jpg", *paths, code=2))
    assert "error" in failed
    expected = np.array([x.probabilities for x in edgecnn.Predictor(model).predict_batch(paths)])
    guesses = [{guess["label"]: guess["probability"] for guess in line["top"]} for line in lines]
    found = [[guess[label] for label in AWKWARD_LABELS] for guess in guesses]
    assert pdist(expected, "chebyshev").min() > 0.02  # so no turn can pass for another
    np.testing.assert_allclose(found, expected, atol=0.005)
    assert "error" in run(classify, paths[0], paths[0], code=2)


def test_every_card_and_kind_of_picture(classify, variety, paper):
    for model, paths, expected in (*variety.cases, paper):
        run(classify, model, "--self-test")
        code = 2 if any(x is None for x in expected) else 0
        lines = {
            line["image"]: line for line in json_lines(run(classify, model, *paths, code=code))
        }
        for path, right in zip(paths, expected, strict=True):
            line = lines[str(path)]
            assert ("error" in line) == (right is None), (model, path)
            if right is not None:
                assert line["index"] == right.argmax()
                assert line["top"][0]["probability"] == pytest.approx(right.max(), abs=5e-3)
                assert len(line.get("labels", [])) == (model.stem == "pictures") * sum(right >= 0.5)
    assert "error" not in run(classify, variety.told, variety.cases[-1][1][4])
    for model in variety.unknown:
        assert "this program" in run(classify, model, paper[1][0], code=2)


def test_pictures_of_no_class(classify, wary, exported):
    assert [x["known"] for x in json_lines(run(classify, wary.model, *wary.pictures))] == [
        True,
        False,
    ]
    assert "known" not in run(classify, exported["int8"], *wary.pictures)

from statistics import NormalDist

import numpy as np
import onnx
import pytest

import edgecnn
from edgecnn import ModelError, Predictor
from edgecnn.search.known import choose_threshold
from tests.helpers import RGB, cli, refused, small_cnn


@pytest.mark.parametrize(
    ("precision", "provider"),
    [("fp32", "cpu"), ("fp16", "cpu"), ("int8", "cpu"), ("int8", "openvino")],
)
def test_digits_are_known_and_other_marks_are_not(wary, digits, precision, provider):
    predictor = Predictor(wary.files[precision], provider)
    new = digits[0][-601:]  # a count that leaves a short last batch
    assert 0.93 < np.mean([result.known for result in predictor.predict_batch(new)]) < 0.995
    noise = np.random.default_rng(0).integers(0, 2, (100, 7, 7), np.uint8)
    marks = np.pad(255 * noise.repeat(3, 1).repeat(3, 2), [(0, 0), (3, 4), (3, 4)])
    assert np.mean([result.known for result in predictor.predict_batch(marks)]) < 0.65
    assert [predictor.predict(path).known for path in wary.pictures] == [True, False]
    assert predictor.run(new[:3, ..., None]).shape == (3, 10)


def test_predict_shows_it_only_for_a_file_that_can_tell(wary, exported):
    table = cli("predict", wary.model, *wary.pictures).out
    assert [line.split()[-1] for line in table.splitlines()] == ["Known", "yes", "no"]
    rows = cli("predict", wary.model, *wary.pictures, "--csv").out.splitlines()
    assert [row.split(",")[-1] for row in rows] == ['"known"', '"yes"', '"no"']
    for file, expected in ((wary.model, [True, False]), (exported["int8"], [None, None])):
        assert [
            x["known"] for x in cli("predict", file, *wary.pictures, "--json").json()
        ] == expected
    assert "nown" not in cli("predict", exported["int8"], *wary.pictures).out


def test_the_other_commands_take_such_a_file(wary, tmp_path):
    assert cli("validate", wary.model).code == 0
    assert cli("inspect", wary.model).code == 0
    again = edgecnn.export(wary.files["fp32"], precision="fp32", out=tmp_path).fastest
    assert Predictor(again).predict(wary.pictures[1]).known is None


def test_it_needs_pictures_and_its_output(wary, tmp_path):
    with pytest.raises(edgecnn.InputError, match="--data"):
        edgecnn.export(small_cnn(), known=True, labels="a,b,c", out=tmp_path, **RGB)
    model = onnx.load(wary.files["fp32"])
    del model.graph.output[1]
    with pytest.raises(ModelError, match="lacks the output"):
        Predictor(model.SerializeToString())
    onnx.save(model, tmp_path / "cut.onnx")
    assert "distance" in refused("predict", tmp_path / "cut.onnx", wary.pictures[0])


@pytest.mark.parametrize("count", [10, 80, 400])
@pytest.mark.parametrize(
    "training", [(0, 1), (-0.4, 1), (0, 1.25)], ids=["alike", "closer", "wider"]
)
def test_the_threshold_accepts_what_it_promises(count, training):
    random, accepted = np.random.default_rng(0), []
    for _ in range(200):
        new = random.lognormal(6, 0.3, count)
        spare = random.lognormal(6 + training[0], 0.3 * training[1], 200)
        accepted.append(NormalDist(6, 0.3).cdf(np.log(choose_threshold(list(new), list(spare)))))
    assert 0.94 < np.mean(accepted) < 0.985 and np.quantile(accepted, 0.1) > 0.88

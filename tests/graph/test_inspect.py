import pytest
from PIL import Image

import edgecnn
from tests.helpers import cli, refused, seven


def test_lenet5_by_hand():
    found = edgecnn.inspect("lenet5")
    convolutions = [layer for layer in found.layers if layer.operator == "Conv"]
    assert [(c.shape, c.parameters, c.macs, c.receptive_field) for c in convolutions] == [
        ((6, 24, 24), 156, 6 * 24 * 24 * 25, 5),
        ((16, 8, 8), 2416, 16 * 8 * 8 * 150, 14),
    ]
    assert found.parameters == 44_426
    assert found.macs == 86_400 + 153_600 + 256 * 120 + 120 * 84 + 84 * 10
    assert 4 * 6 * 24 * 24 < found.peak_activation_bytes <= 2 * 4 * 6 * 24 * 24


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_a_file_with_its_profile_and_maps(exported, tmp_path, precision):
    seven().save(tmp_path / "in.png")
    drawing = "--image", tmp_path / "in.png", "--out", tmp_path / "maps.png"
    found = cli("inspect", exported[precision], "--profile", "--json", *drawing).json()
    weighted = [layer for layer in found["layers"] if layer["macs"]]
    assert len(weighted) >= 5 and {layer["precision"] for layer in weighted} == {precision}
    assert all(layer["milliseconds"] > 0 for layer in weighted)
    assert (found["oldest_onnxruntime"], found["card"]["precision"]) == ("1.14", precision)
    assert Image.open(tmp_path / "maps.png").convert("L").entropy() > 1


def test_the_table_and_bad_input(colour_model, tmp_path):
    done = cli("inspect", colour_model)
    assert "Total" in done.out and "[bold]" in done.out and "\x1b" not in done.out
    (tmp_path / "cut.onnx").write_bytes(colour_model.read_bytes()[:500])
    assert "cut.onnx" in refused("inspect", tmp_path / "cut.onnx")

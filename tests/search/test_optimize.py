import shutil
from importlib import import_module
from types import SimpleNamespace

import pytest

import edgecnn
from edgecnn.search.cuts import CutSearch
from edgecnn.support import zoo
from edgecnn.training import distill
from tests.helpers import cli, provided, refused

QUICK = "optimize", "lenet5", "--data", zoo.DIGITS, "--out=net.onnx", "--time=0.1s"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_too_little_time_gives_plain_export(tmp_path):
    done = cli(*QUICK, "--keep=2")
    assert done.code == 0 and "Nothing beat plain export" in done.out
    assert names(tmp_path) == ["net.2.onnx", "net.onnx"]
    assert "--force" in refused(*QUICK)
    (tmp_path / "net.compressed.safetensors").write_text("of the earlier result")
    shutil.copy("net.onnx", "net.7.onnx")
    assert cli(*QUICK, "--force").code == 0
    assert names(tmp_path) == ["net.7.onnx", "net.onnx"]


def test_a_failed_search_keeps_its_journal_and_the_earlier_result(tmp_path):
    earlier = {tmp_path / "net.onnx": "file", tmp_path / "net.compressed.safetensors": "weights"}
    for path, text in earlier.items():
        path.write_text(text)
    done = cli(*QUICK, "--force", "--speedup=50")
    assert done.code == 1 and "--resume" in done.err and "left as it was" in done.out
    assert {path: path.read_text() for path in earlier} == earlier
    assert "--resume" in refused(*QUICK)
    assert "another thread count" in refused(*QUICK, "--resume", "--threads=1")
    result = cli(*QUICK, "--resume", "--speedup=0.1", "--json").json()
    assert (result["max_drop"], names(tmp_path)) == (3, ["net.onnx"])
    assert result["best"]["bytes"] == (tmp_path / "net.onnx").stat().st_size


@pytest.fixture
def work_as_time(monkeypatch):
    """A clock that distillation moves, so that a busy machine learns as much as an idle one."""
    clock, draw = SimpleNamespace(now=0.0), distill.ReplayBuffer.draw

    def look():
        clock.now += 1e-3
        return clock.now

    def timed_draw(buffer):
        clock.now += 0.06
        return draw(buffer)

    monkeypatch.setattr(distill.ReplayBuffer, "draw", timed_draw)
    timed = "api.optimize search.cuts compress.compressor training.loop training.refit"
    for name in timed.split():
        monkeypatch.setattr(import_module(f"edgecnn.{name}"), "monotonic", look)


@pytest.mark.heavy
@pytest.mark.usefixtures("work_as_time")
def test_the_whole_search_survives_an_interruption(tmp_path, monkeypatch):
    data, out = provided("DATA") / "mnist", tmp_path / "small.onnx"
    options = {"data": data, "out": out, "max_size": 100_000, "time": 60}
    attempt = CutSearch._try

    def interrupt(*arguments):
        attempt(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CutSearch, "_try", interrupt)
        edgecnn.optimize("lenet5", **options)
    assert edgecnn.Predictor(out).self_check().passed
    assert "--resume" in refused("optimize", "lenet5", "--data", data, "--out", out)
    result = edgecnn.optimize("lenet5", resume=True, keep=2, **options)
    assert len({c.recipe.distill_seconds for c in result.candidates if c.kind == "cut"}) >= 2
    assert out.stat().st_size == result.best.bytes <= 100_000 and result.runners_up[0].exists()
    assert result.best.comparison.drop.points <= 1 and result.test.drop.points < 1.5
    assert names(tmp_path) == ["small.2.onnx", "small.compressed.safetensors", "small.onnx"]
    assert cli("validate", out, "--against", result.checkpoint, "--data", zoo.DIGITS).code == 0
    assert cli("validate", out, "--data", data, "--max-drop=1.5").code == 0
    assert cli("export", result.checkpoint, "--out", tmp_path).code == 0

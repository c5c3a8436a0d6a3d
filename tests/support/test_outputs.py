import errno
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from edgecnn import InputError
from edgecnn.support import zoo
from edgecnn.support.outputs import claim
from tests.helpers import cli, refused, seven

TRAIN = f"train mlp --data {zoo.DIGITS} --epochs 1 --out out/a.safetensors"
OPTIMIZE = f"optimize lenet5 --data {zoo.DIGITS} --time 0.1s --keep 2 --out out/a.onnx"
WRITERS = [
    (TRAIN, "a.safetensors"),
    (TRAIN, "a.training.png"),
    (TRAIN, "a.safetensors.resume"),
    (OPTIMIZE, "a.onnx"),
    (OPTIMIZE, "a.2.onnx"),
    (OPTIMIZE, "a.compressed.safetensors"),
    ("export lenet5 --out out", "lenet5.int8.onnx"),
    (f"report {zoo.LENET5_FILE} --out out/a.html", "a.html"),
    (f"inspect {zoo.LENET5_FILE} --image in.png --out out/a.png", "a.png"),
    (f"package {zoo.LENET5_FILE} --target server --out out/app", "app"),
]
# Waits in the middle of an export, with files in its scratch folder.
STALLED = """
import time, edgecnn.search.build as build, edgecnn.cli
build.add_card = lambda *_: print("stalled", flush=True) or time.sleep(600)
edgecnn.cli.main()
"""


@pytest.fixture(autouse=True)
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seven().save("in.png")
    Path("out").mkdir()
    return Path("out")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(("command", "name"), WRITERS)
def test_no_command_replaces_a_file_unasked(out, command, name):
    (out / name).write_text("mine")
    assert name in refused(*command.split())
    assert (names(out), (out / name).read_text()) == ([name], "mine")


@pytest.mark.parametrize(("command", "name"), WRITERS)
def test_no_two_runs_share_an_output(out, command, name):
    with claim([out / name]):
        assert "another run is writing" in refused(*command.split())
    assert not names(out)


@pytest.mark.parametrize(("command", "name"), WRITERS[7:9])
def test_what_can_be_drawn_again_replaces_its_own_earlier_output(out, command, name):
    (out / name).write_text("mine")
    assert [cli(*command.split(), *more).code for more in (["--force"], [])] == [0, 0]
    assert names(out) == [name]


def test_an_input_is_never_replaced(out):
    command = "inspect", zoo.LENET5_FILE, "--image=in.png", "--out=out/../in.png", "--force"
    assert "replace an input" in refused(*command)


def test_a_folder_in_the_journals_place_is_left_alone(out):
    (out / "a.onnx.search").mkdir()
    (out / "a.onnx.search/mine").touch()
    assert "in the way" in refused(*OPTIMIZE.split(), "--force")
    assert (out / "a.onnx.search/mine").exists()


def test_a_refused_run_leaves_no_folder():
    refused("export", "lenet5", "--data=nowhere", "--out=new/inner")
    assert not Path("new").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_killed_run_is_cleared_away(out, name):
    command = [sys.executable, "-c", STALLED, "export", "lenet5", "--out=out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "stalled\n" and names(out)
        process.send_signal(getattr(signal, name))
    assert bool(names(out)) == (name == "SIGKILL")
    assert cli("export", "lenet5", "--precision=fp32", "--out=out").code == 0
    assert names(out) == ["lenet5.fp32.onnx"]


def test_a_full_disk_loses_nothing(out, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (out / "kept").write_text("old")
    with claim([out / "kept"], force=True) as outputs, monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        with pytest.raises(InputError, match="No space left"):
            outputs.write(out / "kept", b"new")
    assert [path.read_text() for path in out.iterdir()] == ["old"]

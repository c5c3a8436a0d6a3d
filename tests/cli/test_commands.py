import csv
import io
import shutil
import sys
from pathlib import Path

import onnx
import pytest
from PIL import Image

import edgecnn
from edgecnn.support.zoo import LENET5_FILE
from tests.helpers import AWKWARD_LABELS, cli, encoded, photo, python, refused


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def drawn(digits):
    Path("drawn").mkdir()
    for number, image in enumerate(digits[0][:600]):
        Image.fromarray(255 - image).save(f"drawn/{number:03}.png")
    return digits[1][:600]


def test_the_main_job():
    done = cli("export", "lenet5")
    assert done.code == 0 and "Fastest passing file: exports" in done.out
    timings = cli("bench", "--seconds=0.01", "--json").json()["timings"]
    assert [Path(timing["file"]).name for timing in timings] == [
        "lenet5.fp32.onnx",
        "lenet5.int8.onnx",
    ]
    assert timings[0]["provider"] == "CPUExecutionProvider"
    # A figure inherited from this process, which has torch loaded, would be several times that.
    assert sys.platform == "win32" or timings[0]["cold"]["peak_bytes"] < 200e6


def test_cuda_files_can_be_made_anywhere():
    files = cli("export", "lenet5", "--provider=cuda", "--json").json()["files"]
    assert [file["precision"] for file in files] == ["fp32", "fp16"]
    assert (files[1]["latency_ms"] is None) == (edgecnn.doctor().providers["cuda"] != "works")


def test_help_imports_nothing_heavy():
    script = "import sys, edgecnn.cli; print({'numpy', 'torch', 'onnxruntime'} & set(sys.modules))"
    assert python(script) == "set()\n"


def test_bench_on_any_file():
    text = """<ir_version: 8, opset_import: ["" : 18]>
        g (float[N,H,W] a, int64[N,1,1] b) => (float[N,H,W] y)
        { c = Cast <to = 1> (b)  y = Add(a, c) }"""
    onnx.save(onnx.parser.parse_model(text), "other.onnx")
    assert "--shape" in refused("bench", "other.onnx")
    done = cli(
        "bench",
        "other.onnx",
        "--shape=4x5",
        "--threads=1,2",
        "--batch=3",
        "--seconds=0.01",
        "--json",
    )
    assert [(t["threads"], t["batch"]) for t in done.json()["timings"]] == [(1, 3), (2, 3)]


def test_bench_scenarios_and_limits(colours):
    quick = "bench", "--seconds=0.01"
    done = cli(*quick, "--images", colours, "--rate=100", "--max-size=1MB", "--max-memory=9GB")
    assert done.code == 0 and all(word in done.out for word in ("bundled", "Decode", "Of a core"))
    Image.new("L", (9, 9)).save("blank.png")
    assert cli(*quick, "--images=blank.png").code == 0
    done = cli(*quick, "--max-size=45KB", "--max-memory=1MB", "--max-latency=0.001us")
    assert (done.code, done.out.count("MISSED")) == (1, 3)


def test_sizes_count_weights_in_other_files():
    onnx.save(onnx.load(LENET5_FILE), "split.onnx", save_as_external_data=True, location="weights")
    total = sum(path.stat().st_size for path in Path().iterdir())
    assert Path("split.onnx").stat().st_size < 100_000 < total
    done = cli("bench", "split.onnx", "--seconds=0.01", "--max-size=100KB", "--json")
    assert (done.code, done.json()["timings"][0]["bytes"]) == (1, total)
    assert edgecnn.inspect("split.onnx").file_bytes == total


def test_one_bad_image_among_many(drawn):
    Path("drawn/300.png").write_text("text")
    done = cli("predict", LENET5_FILE, "drawn", "--json")
    assert done.code == 2 and done.err.count("\n") == 1 and "300.png" in done.err
    assert sum(p["index"] == label for p, label in zip(done.json(), drawn, strict=True)) >= 590


def test_standard_input(drawn):
    image = cli("predict", LENET5_FILE, "-", "--json", stdin=Path("drawn/001.png").read_bytes())
    names = cli("predict", LENET5_FILE, "-", "--json", stdin=b"drawn/001.png\r\n\ndrawn/000.png\n")
    assert [p["index"] for p in image.json() + names.json()] == [drawn[1], drawn[1], drawn[0]]


def test_names_stay_text(colour_model):
    Path("@a;=b.png").write_bytes(encoded(photo(), "PNG"))
    command = "predict", colour_model, "@a;=b.png", "--top=3"
    table = cli(*command).out
    assert "[bold]" in table and "\x1b" not in table
    rows = list(csv.DictReader(io.StringIO(cli(*command, "--csv").out)))
    assert rows[0]["image"] == "'@a;=b.png" and "'=1+1" in [row["label"] for row in rows]
    assert {guess["label"] for guess in cli(*command, "--json").json()[0]["top"]} == {
        *AWKWARD_LABELS
    }


def test_doctor_finds_a_clash(monkeypatch):
    assert cli("doctor", "--json").json()["providers"]["cpu"] == "works"
    Path("onnxruntime_openvino-1.0.dist-info").mkdir()
    Path("onnxruntime_openvino-1.0.dist-info/METADATA").write_text(
        "Name: onnxruntime-openvino\nVersion: 1.0"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    done = cli("doctor")
    assert done.code == 1 and "overwrite each other" in done.out


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("export lenet", "not a model"),
        ("export mlp", "has no weights"),
        ("export lenet5 --precision int4", "fp32, fp16, int8"),
        ("export lenet5 --data nowhere", "no such file"),
        ("export lenet5 --name ../x", "file name"),
        ("export lenet5 --out file/inner", "cannot write"),
        ("export lenet5 --weights file", "file: "),
        ("export lenet5 --labels a,b", "do not fit"),
        ("export lenet5 --option colour=red", "cannot build"),
        ("export timm:nothing", "no model called"),
        ("train lenet5 --data . --out x.pt", ".safetensors"),
        ("train lenet5 --data . --out x.safetensors", "found no images"),
        ("optimize lenet5 --data . --out x.onnx --time soon", "--time"),
        ("optimize lenet5 --data . --out x.onnx --time 20", "a unit (s, m, min, h)"),
        ("bench --max-size 100000", "a unit"),
        ("bench --max-latency 5", "a unit"),
        ("validate net.onnx --min-accuracy 101", "0 to 100"),
        ("bench --threads 0", "threads"),
        ("bench none.onnx", "no such file"),
        ("validate file", "not an ONNX model"),
        ("predict net.onnx .", "found no images"),
    ],
)
def test_bad_input_gets_one_line(command, cause):
    Path("file").write_text("text")
    shutil.copy(LENET5_FILE, "net.onnx")
    assert cause in refused(*command.split())

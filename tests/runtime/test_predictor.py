import itertools
import multiprocessing
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecnn import ImageError, InputError, ModelError, Predictor, Preprocessing
from edgecnn.runtime import stream
from edgecnn.runtime.cores import cpu_quotas
from edgecnn.runtime.wire import read_contents
from edgecnn.support.zoo import LENET5_FILE
from tests.helpers import encoded, python, redrawn, seven

SHARED = Predictor(LENET5_FILE, threads=2)


def test_results(digits):
    images, labels = digits
    results = SHARED.predict_batch(images)
    assert np.mean([result.index for result in results] == labels) >= 0.99
    one = Predictor(LENET5_FILE.read_bytes()).predict(images[0])
    assert one.top(3)[0] == (one.label, one.probability) == (str(labels[0]), one.probability)
    assert [guess.probability for guess in one.top(99)] == sorted(one.probabilities, reverse=True)
    assert one.probabilities.sum() == pytest.approx(1)


def test_digits_as_people_draw_them(digits):
    random = np.random.default_rng(0)
    results = SHARED.predict_stream(redrawn(image, random) for image in digits[0][::3])
    assert np.mean([result.index for result in results] == digits[1][::3]) >= 0.98


def test_threads_get_their_own_answers(digits):
    pixels = digits[0][..., None]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(SHARED.run, pixels[:, None]))
    np.testing.assert_allclose(np.concatenate(found), SHARED.run(pixels), atol=1e-4)


def inherited(images):
    return [result.index for result in SHARED.predict_batch(images)]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_worker_processes(method, digits):
    images = digits[0][:300]
    expected = inherited(images)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply_async(SHARED.predict, [images[0]]).get(60).index == expected[0]
        assert pool.apply_async(inherited, [images]).get(60) == expected


@pytest.mark.parametrize("threshold", [-1, 9])
def test_an_endless_stream_that_reuses_its_buffer(digits, monkeypatch, threshold):
    monkeypatch.setattr(stream, "_WORTH_A_THREAD", threshold)
    frame, taken = np.zeros((28, 28), np.uint8), []

    def camera():
        for image in itertools.cycle(digits[0]):
            frame[...] = image
            taken.append(1)
            yield frame

    found = itertools.islice(SHARED.predict_stream(camera()), 400)
    assert [result.index for result in found] == [SHARED.predict(x).index for x in digits[0][:400]]
    assert len(taken) <= 400 + SHARED.max_batch + 16


def test_a_live_source_is_answered_frame_by_frame(digits):
    def camera():
        time.sleep(0.02)
        yield digits[0][0]
        pytest.fail("the stream waited for a second frame")

    assert next(SHARED.predict_stream(camera())).index == digits[1][0]


def test_a_bad_image_in_a_stream():
    images = [seven(), b"junk", encoded(seven(), "PNG")]
    first, bad, last = SHARED.predict_stream(images, yield_errors=True)
    assert isinstance(bad, ImageError) and first.index == last.index
    with pytest.raises(ImageError):
        SHARED.predict_batch(images)


@pytest.mark.parametrize("shape", [(28, 28, 1), (1, 28, 28), (1, 1, 1, 1), (0, 28, 28, 1)])
def test_run_never_broadcasts(shape):
    with pytest.raises(ImageError, match=r"\[batch, 28, 28, 1\]"):
        SHARED.run(np.zeros(shape, np.uint8))


def test_it_imports_little_and_changes_nothing_global(tmp_path):
    script = """
import logging, os, sys, warnings
import numpy, PIL.Image, PIL.ImageFile
state = lambda: repr([warnings.filters, logging.root.handlers, logging.root.level,
    PIL.Image.MAX_IMAGE_PIXELS, PIL.ImageFile.LOAD_TRUNCATED_IMAGES, numpy.geterr()])
before = state()
from edgecnn import Predictor
Predictor(sys.argv[1]).predict_batch([numpy.eye(9, dtype="uint8") * 255])
assert state() == before
print({"torch", "onnx", "rich", "typer"} & set(sys.modules), os.environ["ORT_DISABLE_TELEMETRY"])
"""
    environment = {**os.environ, "HOME": str(tmp_path)}
    del environment["ORT_DISABLE_TELEMETRY"]
    assert python(script, LENET5_FILE, env=environment) == "set() 1\n"
    assert not list(tmp_path.iterdir())
    chosen = "import os, edgecnn; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    assert python(chosen, env={**environment, "ORT_DISABLE_TELEMETRY": "0"}) == "0\n"


def test_container_quotas(tmp_path):
    files = {
        "proc/self/cgroup": "0::/pod/app\n3:cpu,cpuacct:/old\n",
        "sys/fs/cgroup/pod/app/cpu.max": "max 100000",
        "sys/fs/cgroup/pod/cpu.max": "150000 100000",
        "sys/fs/cgroup/cpu/old/cpu.cfs_quota_us": "300000",
        "sys/fs/cgroup/cpu/old/cpu.cfs_period_us": "100000",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quotas(tmp_path) == [1.5, 3]
    assert Predictor(LENET5_FILE).engine.threads_for(1) == 1


@pytest.mark.parametrize("content", [b"", b"hello world", LENET5_FILE.read_bytes()[:90_000]])
def test_bad_model_files(tmp_path, content):
    (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=r"bad\.onnx: not "):
        Predictor(tmp_path / "bad.onnx")


def test_data_outside_the_models_folder(tmp_path):
    (tmp_path / "inner").mkdir()
    model, path = onnx.load(LENET5_FILE), tmp_path / "inner/model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights")
    assert Predictor(path).self_check().passed
    with pytest.raises(ModelError, match="outside its folder"):
        Predictor(path.read_bytes())
    (tmp_path / "inner/weights").rename(tmp_path / "weights")
    (tmp_path / "inner/link").symlink_to(tmp_path / "weights")
    for location in ("../weights", str(tmp_path / "weights"), "link"):
        for tensor in model.graph.initializer:
            for entry in tensor.external_data[:1]:
                entry.value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(ModelError, match="outside its folder"):
            Predictor(path)


@given(st.dictionaries(st.text(), st.text()), st.binary(max_size=20))
def test_the_wire_reader_agrees_with_protobuf(metadata, tail):
    model = onnx.ModelProto(ir_version=8)
    onnx.helper.set_model_props(model, metadata)
    assert read_contents(model.SerializeToString()).metadata == metadata
    try:
        assert set(read_contents(model.SerializeToString() + tail).metadata) >= set(metadata)
    except ValueError as error:
        assert "format" in str(error)


@pytest.mark.parametrize(
    ("shape", "axes", "last"), [("N,3,4,4", "2,3", "Identity"), ("1,4,4,3", "1,2", "Softmax")]
)
def test_another_tools_file(shape, axes, last):
    text = f"""<ir_version: 8, opset_import: ["" : 13]> net (float[{shape}] x) => (float[?,3] y) {{
        means = ReduceMean <axes = [{axes}], keepdims = 0> (x)  y = {last} (means) }}"""
    content = onnx.parser.parse_model(text).SerializeToString()
    with pytest.raises(ModelError, match="no model card"):
        Predictor(content)
    rule = Preprocessing(4, 4, (0, 0, 0), (1, 1, 0.5))
    predictor = Predictor(content, preprocessing=rule, labels=["r", "g", "b"], color="rgb")
    results = predictor.predict_batch([np.full((9, 9, 3), 255, np.uint8)] * 2)
    assert [result.label for result in results] == ["b", "b"]
    assert results[0].probability == pytest.approx(np.e / (np.e + 2), abs=1e-5)
    with pytest.raises(InputError, match="already"):
        Predictor(LENET5_FILE, preprocessing=rule)

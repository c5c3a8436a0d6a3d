import contextlib
import csv
import functools
import gzip
import hashlib
import http.server
import io
import shutil
import struct
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from edgecnn import DataError, Preprocessing
from edgecnn.data import named, pixels
from edgecnn.data.idx import read_idx
from edgecnn.data.labels import parse_labels
from edgecnn.data.load import load_data
from tests.helpers import idx_bytes

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 8, 8), np.uint8)
LABELS = np.array([2, 0, 1, 1, 0, 2], np.uint8)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scratch")
    for name in ("a b.png", "é,c.JPG"):
        (folder / name).touch()
    return folder


def assert_sample(dataset):
    np.testing.assert_array_equal(dataset.images[..., 0], IMAGES)
    np.testing.assert_array_equal(dataset.labels, LABELS)


def write_idx(folder, pack=bytes, suffix=""):
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in zip(named.FILES, [IMAGES, LABELS] * 2, strict=True):
        (folder / (name.removesuffix(".gz") + suffix)).write_bytes(pack(idx_bytes(array)))


@pytest.mark.parametrize("inner", [".", "raw", "MNIST/raw"])
@pytest.mark.parametrize("packing", [(bytes, ""), (gzip.compress, ".gz"), (bytes, ".GZ")])
def test_idx_folders(tmp_path, inner, packing):
    write_idx(tmp_path / inner, *packing)
    splits = load_data(tmp_path)
    assert_sample(splits.train)
    assert_sample(splits.test)


def test_two_idx_sets_are_ambiguous(tmp_path):
    write_idx(tmp_path / "MNIST/raw")
    write_idx(tmp_path / "FashionMNIST/raw")
    with pytest.raises(DataError, match="several"):
        load_data(tmp_path)


@given(arrays.arrays(np.uint8, arrays.array_shapes(max_dims=4, max_side=4)), st.data())
def test_idx_reads_whole_files_only(scratch, array, data):
    path, content = scratch / "idx", idx_bytes(array)
    path.write_bytes(content)
    np.testing.assert_array_equal(read_idx(path), array)
    path.write_bytes(content[: data.draw(st.integers(0, len(content) - 1))])
    with pytest.raises(DataError):
        read_idx(path)


@pytest.mark.parametrize("count", [5_000_000, 2**32 - 1])
def test_an_idx_header_that_promises_too_much(scratch, count):
    (scratch / "idx").write_bytes(struct.pack(">4I", 0x803, count, 28, 28))
    with pytest.raises(DataError, match="promises"):
        read_idx(scratch / "idx")


def test_folders_pass_over_stray_files(colours, tmp_path):
    for split in ("Train", "valid"):
        shutil.copytree(colours, tmp_path / split)
    for stray in (
        ".DS_Store",
        "red/._x.jpg",
        "red/Thumbs.db",
        ".ipynb_checkpoints/x.png",
        "__MACOSX/x.png",
    ):
        (tmp_path / "Train" / stray).parent.mkdir(exist_ok=True)
        (tmp_path / "Train" / stray).touch()
    splits = load_data(tmp_path)
    assert (len(splits.train), len(splits.val), splits.test) == (60, 60, None)
    assert splits.train.classes == ("blue", "green", "red")
    assert load_data(colours / "red").train.labels is None


SAVED = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t|"),
        "end": st.sampled_from(["\n", "\r\n", "\r"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        "case": st.sampled_from([str.lower, str.upper, str.title]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        **{name: st.booleans() for name in ("title", "gaps", "header")},
    }
)


def save(path, names, rows, separator, end, encoding, case, quoting, title, gaps, header):
    text = io.StringIO()
    rows = [["My data"], []] * title + [list(map(case, names))] * header + rows
    writer = csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting)
    for row in rows:
        writer.writerows([row] + [[""] * len(names)] * gaps)
    path.write_bytes(text.getvalue().encode(encoding))
    return path


@given(SAVED)
def test_path_tables_however_saved(scratch, saved):
    rows = [["a b.png", "big cat"], ["é,c.JPG", "dog; small"]]
    found = load_data(save(scratch / "t.csv", ["path", "label"], rows, **saved)).train
    assert found.images.tolist() == [str(scratch / name) for name, _ in rows]
    assert [found.classes[i] for i in found.labels] == ["big cat", "dog; small"]


@given(SAVED)
def test_pixel_tables_however_saved(scratch, saved):
    rows = np.column_stack([LABELS, IMAGES.reshape(6, -1)]).tolist()
    names = ["label", *(f"pixel{i}" for i in range(64))]
    assert_sample(load_data(save(scratch / "t.csv", names, rows, **saved)).train)


@given(SAVED)
def test_label_files_however_saved(scratch, saved):
    path = save(scratch / "l.csv", ["index", "name"], [[1, "dog, small"], [0, "Cat"]], **saved)
    assert parse_labels(path) == (("Cat", "dog, small"), ())


@given(st.binary(max_size=60) | st.text('a.png,;"\n\t 01', max_size=60).map(str.encode))
def test_any_bytes_give_data_or_a_data_error(scratch, content):
    (scratch / "t.csv").write_bytes(content)
    with pytest.raises(DataError):  # it names no file that exists
        load_data(scratch / "t.csv")
    with contextlib.suppress(DataError):
        assert all(isinstance(name, str) for name in parse_labels(scratch / "t.csv")[0])


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("l.txt", "Label\ncat, wild\n\ndog\n", ()),
        ("l.txt", "n02123045 cat, wild\nn02084071 dog\n", ("n02123045", "n02084071")),
        ("l.json", '{"1": "dog", "0": "cat, wild"}', ()),
        ("l.json", '{"dog": 1, "cat, wild": 0}', ()),
    ],
)
def test_other_label_files(tmp_path, name, text, ids):
    (tmp_path / name).write_text(text)
    assert parse_labels(tmp_path / name) == (("cat, wild", "dog"), ids)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,a,b\na b.png,x,y", "which of 3 columns"),
        ("file,label\na b.png,x\nnone.png,y", "line 3: there is no file"),
        ("file,label\na b.png,x\na b.png,", "line 3: the label is missing"),
        (",".join(["1"] * 65) + "\n" + ",".join(["300"] * 65), "line 2: '300'"),
    ],
)
def test_table_errors(scratch, text, cause):
    (scratch / "t.csv").write_text(text)
    with pytest.raises(DataError, match=cause):
        load_data(scratch / "t.csv")


def test_a_label_table_with_more_columns(tmp_path):
    (tmp_path / "labels.csv").write_text("Name;Remarks;ID\ndog;;1\ncat;checked;0\n")
    assert parse_labels(tmp_path / "labels.csv")[0] == ("cat", "dog")
    (tmp_path / "labels.csv").write_text("0,cat,checked\n1,dog,checked\n")
    with pytest.raises(DataError, match="line 1"):
        parse_labels(tmp_path / "labels.csv")


def test_npz(tmp_path):
    path = tmp_path / "d.npz"
    np.savez(
        path,
        x_train=IMAGES,
        y_train=LABELS,
        test_images=IMAGES[:, None],
        test_labels=np.eye(3)[LABELS],
    )
    assert_sample(load_data(path).train)
    assert_sample(load_data(path).test)
    for images, cause in ((IMAGES / 255, "integers"), (IMAGES.astype(object), "pickle")):
        np.savez(path, x=images)
        with pytest.raises(DataError, match=cause):
            load_data(path)


def test_named_sets_download_once_and_are_checked(tmp_path, monkeypatch):
    write_idx(tmp_path / "site", gzip.compress, ".gz")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    sums = [hashlib.sha256(idx_bytes(array)).hexdigest() for array in [IMAGES, LABELS] * 2]
    monkeypatch.setenv("EDGECNN_CACHE", str(tmp_path / "cache"))
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        for name, checksums in (("mnist", sums), ("fashion-mnist", sums[::-1])):
            monkeypatch.setitem(named.NAMED, name, named.Published(url, checksums, ("a", "b", "c")))
        assert_sample(load_data("mnist").train)
        with pytest.raises(DataError, match="checksum"):
            load_data("fashion-mnist")
        server.shutdown()
    assert_sample(load_data("mnist").test)
    assert not list((tmp_path / "cache/fashion-mnist").iterdir())
    with pytest.raises(DataError, match=r"t10k-labels.* put them in .*fashion-mnist"):
        load_data("fashion-mnist")


@pytest.mark.parametrize("memory", [0, 1 << 30])
def test_pixels_in_memory_or_streamed(colours, monkeypatch, memory):
    monkeypatch.setattr(pixels, "MEMORY_BYTES", memory)
    rule = Preprocessing(8, 8, (0, 0, 0), (1, 1, 1))
    found = pixels.Pixels(load_data(colours).train, rule)
    assert found.take(np.array([59, 0, 25])).mean((1, 2)).argmax(1).tolist() == [0, 2, 1]
    ahead = found.prefetch(np.array([[25, 1], [59, 25], [0, 0]]))
    assert [batch.mean((1, 2)).argmax(1).tolist() for batch in ahead] == [[1, 2], [0, 1], [2, 2]]

import functools
import gzip
import hashlib
import http.server
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from edgecnn import DataError, Preprocessing
from edgecnn.data import named, pixels
from edgecnn.data.idx import read_idx
from edgecnn.data.load import load_data
from tests.data.sample import IMAGES, LABELS, assert_sample
from tests.helpers import idx_bytes, local_site


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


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


def test_numbers_in_an_archive_are_names(tmp_path):
    np.savez(tmp_path / "d.npz", x=IMAGES, y=LABELS.astype(int) + 2020)
    assert load_data(tmp_path / "d.npz").train.classes == ("2020", "2021", "2022")


def test_named_sets_download_once_and_are_checked(tmp_path, monkeypatch):
    write_idx(tmp_path / "site", gzip.compress, ".gz")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    sums = [hashlib.sha256(idx_bytes(array)).hexdigest() for array in [IMAGES, LABELS] * 2]
    monkeypatch.setenv("EDGECNN_CACHE", str(tmp_path / "cache"))
    with local_site(handler) as address:
        url = f"{address}/"
        for name, checksums in (("mnist", sums), ("fashion-mnist", sums[::-1])):
            monkeypatch.setitem(named.NAMED, name, named.Published(url, checksums, ("a", "b", "c")))
        assert_sample(load_data("mnist").train)
        with pytest.raises(DataError, match="checksum"):
            load_data("fashion-mnist")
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

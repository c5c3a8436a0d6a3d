import contextlib
import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecnn import DataError
from edgecnn.data.labels import label_readings
from edgecnn.data.load import load_data
from tests.data.sample import IMAGES, LABELS, assert_sample

PIXELS = [f"pixel{i}" for i in range(64)]
FLAT = IMAGES.reshape(6, -1)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scratch")
    for name in ("a b.png", "é,c.JPG", "d.png"):
        (folder / name).touch()
    return folder


def parse_labels(path):
    return label_readings(path)[0]


def table(folder, rows):
    (folder / "t.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    return load_data(folder / "t.csv").train


SAVED = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t|"),
        "end": st.sampled_from(["\n", "\r\n", "\r"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig"]),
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
        ("file,a,b\na b.png,x,y", "label, of 'a', 'b'"),
        ("file,label\na b.png,x\nnone.png,y", "line 3: there is no file"),
        ("file,label\na b.png,", "line 2: the label is missing"),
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


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_name_the_cause(tmp_path, encoding):
    (tmp_path / "l.txt").write_text("café\nthé", encoding)
    with pytest.raises(DataError, match="save it as UTF-8"):
        label_readings(tmp_path / "l.txt")


def test_numbers_in_a_table_are_names(scratch):
    found = table(scratch, [["file", "label"], ["a b.png", 100], ["d.png", "20.0"]])
    assert (found.classes, found.labels.tolist()) == (("20", "100"), [1, 0])


def test_a_column_for_each_class(scratch):
    rows = [["filename", " Cat", " class", " Unlabeled"], ["a b.png", 0, 1, 0], ["d.png", 1, 0, 0]]
    found = table(scratch, rows)
    assert (found.classes, found.present.tolist()) == (("Cat", "class"), [[0, 1], [1, 0]])


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        (None, [LABELS, FLAT]),
        (None, [FLAT, LABELS]),
        (range(65), [FLAT, LABELS]),
        ([*PIXELS, "Klasse"], [FLAT, LABELS]),
        (["", "label", *PIXELS], [range(6), LABELS, FLAT]),
        (["label", *sorted(PIXELS)], [LABELS, FLAT[:, np.argsort(PIXELS)]]),
        (["label", *(b + a for a in "abcdefgh" for b in "abcdefgh")], [LABELS, FLAT]),
        (["id", *PIXELS, "shape"], [range(6), FLAT, LABELS]),
    ],
)
def test_the_label_among_pixels(tmp_path, header, columns):
    assert_sample(table(tmp_path, [header or [], *np.column_stack(columns).tolist()]))


@pytest.mark.parametrize(
    ("header", "columns", "named"),
    [
        (["id", *PIXELS], [range(6), FLAT], "'id'"),
        (["a", "b", *PIXELS], [LABELS, LABELS[::-1], FLAT], "'a', 'b'"),
        ([], [LABELS, FLAT[:, 1:], LABELS[::-1]], "'column 1', 'column 65'"),
        ([], [FLAT[:, 0], FLAT], "'column 1', 'column 65'"),
    ],
)
def test_no_obvious_label_among_pixels(tmp_path, header, columns, named):
    with pytest.raises(DataError, match=named):
        table(tmp_path, [header, *np.column_stack(columns).tolist()])


@pytest.mark.parametrize(
    ("name", "text", "labels"),
    [
        ("l.txt", "0 Cat\n1 Big dog\n", "Cat|Big dog"),
        ("l.txt", "My labels\n1: dog\n0: cat, wild", "cat, wild|dog"),
        ("l.txt", "0 stars\n1 star\n2 stars", "0 stars|1 star|2 stars"),
        ("l.txt", "1 euro\n2 euros", "1 euro|2 euros"),
        ("l.txt", "0,50 EUR\n1,00 EUR\n2,00 EUR", "0,50 EUR|1,00 EUR|2,00 EUR"),
        ("l.csv", "1,00 EUR\n2,00 EUR\n5,00 EUR", "1,00 EUR|2,00 EUR|5,00 EUR"),
        ("l.csv", "0;0,50 EUR\n1;1,00 EUR", "0,50 EUR|1,00 EUR"),
        ("l.txt", "0;0,50 EUR\n1;1,00 EUR", "0,50 EUR|1,00 EUR"),
        ("l.txt", "0,20\n1,50\n2,100", "20|50|100"),
        ("l.csv", '0,big\xa0cat\n1,"small\ndog"', "big cat|small dog"),
        ("l.csv", "20,0\n50,1", "20|50"),
        ("l.csv", "0,name\n1,label\n2,class", "name|label|class"),
        ("l.txt", "{0: 'tench, Tinca',\n 1: 'goldfish'}", "tench, Tinca|goldfish"),
    ],
)
def test_label_files_with_numbers(tmp_path, name, text, labels):
    (tmp_path / name).write_text(text)
    assert label_readings(tmp_path / name) == [(tuple(labels.split("|")), ())]


@pytest.mark.parametrize(
    "content",
    [
        {"architectures": ["Net"], "id2label": {"1": "dog", "0": "cat"}, "label2id": {"x": 0}},
        {"1": ["n02084071", "dog"], "0": ["n02123045", "cat"]},
        {"version": 3, "Classes": ["cat", "dog"]},
        {"data": {"dog": "1", "cat": "0"}},
        [{"id": 1, "name": "dog"}, {"id": 0, "name": "cat"}],
    ],
)
def test_json_labels(tmp_path, content):
    (tmp_path / "l.json").write_text(json.dumps(content))
    assert parse_labels(tmp_path / "l.json")[0] == ("cat", "dog")


NAMES = st.sampled_from(["0", "1", "name", "id", "id2label", "cat"])


@given(
    st.recursive(
        st.none() | st.integers(0, 2) | NAMES,
        lambda x: st.lists(x) | st.dictionaries(NAMES, x),
        max_leaves=6,
    )
)
def test_any_json_gives_names_or_a_data_error(scratch, content):
    (scratch / "l.json").write_text(json.dumps(content))
    with contextlib.suppress(DataError):
        assert set(parse_labels(scratch / "l.json")[0]) <= {
            "0",
            "1",
            "2",
            "name",
            "id",
            "id2label",
            "cat",
        }

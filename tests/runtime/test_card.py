import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgecnn import ModelError, Preprocessing
from edgecnn.runtime.card import Card, Origin, Probe

CARD = Card(
    ("a", "b"),
    Preprocessing(8, 6, (0.5,), (0.2,), 9),
    Origin("net", "00", {"width": 2}, {"conv": [{"kind": "dense"}]}),
    probe=Probe((1.0, 2.0), 0.1),
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


@given(st.lists(st.text(), min_size=2, max_size=5))
def test_any_labels_survive(labels):
    card = Card(labels, CARD.preprocessing, CARD.source, probe=CARD.probe)
    assert Card.from_json(card.to_json(), "f") == card


@given(st.data(), JSON)
def test_a_changed_field_gives_a_model_error_or_a_usable_card(data, value):
    fields = json.loads(CARD.to_json())
    part = data.draw(st.sampled_from([fields, *(v for v in fields.values() if type(v) is dict)]))
    part[data.draw(st.sampled_from(sorted(part)))] = value
    with contextlib.suppress(ModelError):
        card = Card.from_json(json.dumps(fields), "f")
        assert Card.from_json(card.to_json(), "f").preprocessing == card.preprocessing
        assert all(isinstance(label, str) for label in card.labels)
        assert min(card.preprocessing.shape) >= 1


@pytest.mark.parametrize("text", ["", "[]", "{}", "[" * 100_000, CARD.to_json()[:-9]])
def test_damage_names_the_file(text):
    with pytest.raises(ModelError, match=r"net\.onnx: its model card is damaged"):
        Card.from_json(text, "net.onnx")


@pytest.mark.parametrize("change", [{"gamma": 2.2}, {"interpolation": "area"}, {"pad": "edge"}])
def test_preprocessing_that_cannot_be_followed_is_refused(change):
    fields = json.loads(CARD.to_json())
    fields["preprocessing"] |= change
    with pytest.raises(ModelError):
        Card.from_json(json.dumps(fields), "f")


def test_a_newer_version_asks_for_an_upgrade():
    with pytest.raises(ModelError, match=r"version 3.*Upgrade"):
        Card.from_json('{"version": 3, "anything": 1}', "f")

"""Pictures for checking float arithmetic when there are no real ones.

They never calibrate: ranges taken from them would be wrong for the user's own.
"""

from ..runtime.card import Preprocessing
from ..runtime.probe import pattern_images
from ..support import zoo
from .dataset import Dataset
from .npz import load_npz


def patterns(rule: Preprocessing) -> Dataset:
    """Ten generated ones, or ten digits for a model that would refuse those as blank."""
    if rule.digit:
        return Dataset("ten bundled digits", load_npz(zoo.DIGITS).first("train").images[::25])
    return Dataset("generated patterns", pattern_images())

import pytest

from tubelet import TubeletError
from tubelet.bundles.bundle import Bundle
from tubelet.detectors.groups import default_groups, with_groups, with_labels

LABELS = ("eel", "Truck", "boat", "car", "van")


@pytest.fixture(scope="module")
def manifest():
    return with_labels(Bundle.open().manifest, LABELS)


def test_only_look_alikes_share_a_group():
    assert default_groups(LABELS) == (0, 1, 2, 1, 4)


def test_a_new_name_becomes_a_label(manifest):
    grouped = with_groups(manifest, {"vehicle": [" VAN", "truck"]})
    assert grouped.labels == (*LABELS, "vehicle")
    assert (grouped.groups, grouped.reported) == ((0, 1, 2, 1, 1, 1), (0, 5, 2, 3, 5, 5))
    assert with_groups(grouped, {"thing": ["vehicle"]}).reported == (0, 6, 2, 3, 6, 6, 6)


def test_a_name_that_is_a_label_is_not_added_again(manifest):
    grouped = with_groups(manifest, {"car": ["van"]})
    assert (grouped.labels, grouped.reported) == (LABELS, (0, 1, 2, 3, 3))


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"a": ["lorry"]}, "'lorry' is unknown; choose from eel"),
        ({"a": "car"}, "needs a list of classes"),
        ({"a": ["car"], "b": ["car"]}, "in both a and b"),
        ({"": ["car"]}, "a group's name is ''"),
    ],
)
def test_refusals(manifest, groups, message):
    with pytest.raises(TubeletError, match=message):
        with_groups(manifest, groups)

import json

import pytest

from tubelet import TubeletError
from tubelet.detectors.names import read_labels

NAMES = ("crab", "eel", "no")


def read(folder, name, text, count=3):
    (folder / name).write_bytes(text.encode())
    return read_labels(folder / name).for_classes(count)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufeffcrab\r\n eel \r\nno\r\n\r\n"),
        ("a.txt", "0: crab\n2 no\n1\teel"),
        ("a.txt", "1. crab\n2. eel\n3. no"),
        ("a.csv", '1,"crab"\n2,eel\n3,no'),
        ("a.txt", "# my classes\ncrab  # with claws\n#shrimp\n'eel'\nno"),
        ("a.json", json.dumps(["crab\xa0", "eel", "no"])),
        ("a.json", json.dumps(dict(enumerate(NAMES)), indent=1)),
        ("a.json", json.dumps(dict(enumerate(NAMES, 1)))),
        ("data.yaml", "path: ../reef\nnc: 3\nnames: [crab, 'eel', no]  # three"),
        ("data.yml", "\ufeff# classes\r\nnames:\r\n  0: crab\r\n  1: eel\r\n  2: no\r\n"),
        ("data.yaml", "names:\n- crab\n- eel\n- no"),
    ],
)
def test_label_files(tmp_path, name, text):
    assert read(tmp_path, name, text) == NAMES


@pytest.mark.parametrize("names", [("20 km/h", "30 km/h", "C#", "part #4"), ("1 euro", "2 euro")])
def test_names_may_hold_numbers_and_signs(tmp_path, names):
    assert read(tmp_path, "a.txt", "\n".join(names), len(names)) == names


def test_numbers_from_one_need_the_models_count_unless_they_are_ids(tmp_path):
    assert read(tmp_path, "a.txt", "1 crab\n2 eel", 3) == ("N/A", "crab", "eel")
    assert read(tmp_path, "a.json", '{"1": "crab"}', None) == ("N/A", "crab")
    with pytest.raises(TubeletError, match=r"a\.txt: is numbered from 1"):
        read(tmp_path, "a.txt", "1 crab\n2 eel", None)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "", "one or more class names"),
        ("a.txt", "a,b", "line 1: not a name"),
        ("a.txt", "names:\n- a\n- b", "line 1: not a name"),
        ("a.csv", "id,name\n0,a\n1,b", "line 1: has no class id"),
        ("a.txt", "0 a\n0 b", "the same number"),
        ("a.txt", "a\x1b[0m", "class 0 is"),
        ("a.yaml", "train: images", "one or more class names"),
        ("a.yaml", "names: [a", "not YAML"),
        ("a.json", "[1]", "class 0 is 1"),
    ],
)
def test_bad_label_files(tmp_path, name, text, message):
    with pytest.raises(TubeletError, match=f"{name}.*{message}"):
        read(tmp_path, name, text)

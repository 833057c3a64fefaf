import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tubelet.cli.main import EXTRAS, build_parser, main


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from tubelet.cli.main import build_parser; build_parser().format_help();"
        "print(*{'numpy', 'av', 'onnxruntime', 'torch', 'tqdm', 'PIL', 'fastapi'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: COMMAND"),
        ("track a.mp4 --every 0", "'0' is not a whole number"),
        ("track a.mp4 --mode fast", "invalid choice"),
        ("track a.mp4 --classes ,", "names no class"),
        ("follow a.mp4 --box 1,2,3", "not four numbers"),
    ],
)
def test_a_usage_error_is_one_line(capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        main(arguments.split())
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("arguments", "module", "extra"),
    [
        ("track a.mp4", "torch", "torch"),
        ("track a.mp4", "transformers", "hf"),
        ("export a", "torch", "export"),
        ("serve", "fastapi", "serve"),
        ("bench --preset paper", "torch", "paper"),
        ("batch a -o b", "fsspec", "batch"),
    ],
)
def test_a_missing_extra_names_the_install_command(capsys, monkeypatch, arguments, module, extra):
    command = arguments.split()[0]
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(f"tubelet.cli.{command}.run", lambda args: __import__(module))
    assert main(arguments.split()) == 1
    assert capsys.readouterr().err == (
        f'tubelet: {command} needs {module}; in a clone of Tubelet, run: pip install ".[{extra}]"\n'
    )


@pytest.mark.parametrize("extra", EXTRAS)
def test_the_table_of_extras_follows_pyproject(extra):
    text = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    declared = pytest.importorskip("tomllib").loads(text)["project"]["optional-dependencies"]

    def modules(extra):
        for requirement in map(Requirement, declared[extra]):
            if requirement.name == "tubelet":
                yield from (module for inner in requirement.extras for module in modules(inner))
            else:
                yield "cv2" if requirement.name.startswith("opencv") else requirement.name.replace("-", "_")

    assert set(EXTRAS[extra]) == set(modules(extra))


@pytest.fixture
def labelled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s/gt").mkdir(parents=True)
    (tmp_path / "s/seqinfo.ini").write_text("[Sequence]\nframeRate=1\nseqLength=2\nimWidth=9\nimHeight=9")
    (tmp_path / "s/gt/gt.txt").write_text("1,1,1,1,5,5,1\n2,1,1,1,5,5,1\n")
    (tmp_path / "half.jsonl").write_text(
        '{"frame":0,"objects":[{"id":4,"label":"a","score":1,"box":[0,0,5,5]}]}'
    )
    (tmp_path / "det.txt").write_text("1,-1,1,1,5,5,1\n")
    (tmp_path / "long.txt").write_text("3,1,1,1,5,5,1\n")


def test_eval_prints_a_table(labelled, capsys):
    assert main(["eval", "s", "half.jsonl"]) == 0
    assert [line.split() for line in capsys.readouterr().out.splitlines()] == [
        ["HOTA", "DetA", "AssA", "MOTA", "IDF1", "AP50", "IDSW"],
        ["s", "50.0", "50.0", "50.0", "50.0", "66.7", "50.0", "0"],
    ]


def test_eval_combines_pairs(labelled, capsys):
    assert main(["eval", "s", "half.jsonl", "s/gt/gt.txt", "s/gt/gt.txt", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [row["MOTA"] for row in (*report["sequences"], report["combined"])] == [50, 100, 75]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("s", "takes pairs"),
        (". det.txt", "not a sequence folder"),
        ("s det.txt", "without ids"),
        ("s long.txt", "another video"),
        ("long.txt s", "ground truth first"),
    ],
)
def test_eval_errors(labelled, capsys, arguments, message):
    assert main(["eval", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    "arguments", ["{}", "track a.mp4 {}", "track a.mp4 --every {}", "export a --weights {}"]
)
def test_an_address_in_the_wrong_place_keeps_its_password(capsys, arguments):
    with contextlib.suppress(SystemExit):
        main(arguments.format("rtsp://user:secret@camera.invalid/1").split())
    message = capsys.readouterr().err
    assert "rtsp://..." in message
    assert "secret" not in message


@pytest.mark.parametrize("arguments", ["track {}", "track a.mp4 {}", "track a.mp4 --fps {}", "replay {}"])
@pytest.mark.parametrize(
    "address", ["a:secret@cam", "admin:secret@cam:554/1", "cam/1?key=secret", "cam/user=a_password=secret"]
)
def test_an_address_with_no_scheme_keeps_its_password(capsys, arguments, address):
    with contextlib.suppress(SystemExit):
        main(arguments.format(address).split())
    (line,) = capsys.readouterr().err.splitlines()
    assert "secret" not in line


def test_a_line_may_start_left_of_the_frame():
    args = build_parser().parse_args(["track", "a.mp4", "--line", "-5,10,800,10"])
    assert args.lines == ["-5,10,800,10"]

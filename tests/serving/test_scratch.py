import sys
import tempfile
from subprocess import PIPE

from tubelet.serving.scratch import clear_abandoned, scratch_folder

HOLD = """
import time
from tubelet.serving.scratch import scratch_folder
with scratch_folder({!r}) as folder:
    (folder / "upload").write_text("video")
    print(folder, flush=True)
    time.sleep(999)
"""


def test_only_the_folders_of_dead_processes_are_cleared(spawn, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "tubelet-scratch-notes").mkdir()
    other = spawn(sys.executable, "-c", HOLD.format(str(tmp_path)), stdout=PIPE, text=True)
    upload = tmp_path / other.stdout.readline().strip() / "upload"
    with scratch_folder() as own:
        clear_abandoned()
        assert upload.exists()
        other.kill()
        other.wait()
        clear_abandoned()
        assert own.exists()
    assert [path.name for path in tmp_path.iterdir()] == ["tubelet-scratch-notes"]

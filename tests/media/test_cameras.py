"""RTSP and HTTP. Every server is the test's own, on 127.0.0.1."""

import io
import itertools
import logging
import socket
import ssl
import subprocess
import sys
import time
import traceback

import pytest
from PIL import Image

from tests.media.cameras import PASSWORD, free_port, http_server, publishing, reply, rtsp_server, write_feed
from tests.media.clips import noise, read, read_damaged, scene, write_to_pipe, write_video
from tests.programs import require
from tubelet.errors import TubeletError
from tubelet.media import addresses, camera
from tubelet.media.reader import open_source


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with rtsp_server(tmp_path_factory.mktemp("mediamtx")) as url:
        yield url


@pytest.fixture
def url(server, request):
    return server + request.node.originalname


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    return write_feed(tmp_path_factory.mktemp("feed") / "feed.mp4", [scene(i) for i in range(20)], 40)


def refusal(source, **options):
    with pytest.raises(TubeletError) as error:
        open_source(source, **options)
    assert PASSWORD not in "".join(traceback.format_exception(error.value))
    return str(error.value)


def test_a_slow_reader_gets_the_present_and_a_count_of_what_it_missed(url, feed):
    sent = []
    with publishing(url, feed, sent.append):
        source, began = open_source(url), time.time()
        pictures = source.pictures()
        first, count = next(pictures), len(sent)
        while len(sent) < count + 20:
            time.sleep(0.02)
        later = list(itertools.islice(pictures, 5))
    assert (source.live, source.width, source.height, first.time, first.index) == (True, 96, 64, 0, 0)
    assert source.dropped == sum(p.dropped for p in later) == later[-1].index - 5 > 0
    assert [p.time for p in later] == pytest.approx([p.index / 40 for p in later], abs=1e-3)
    assert began < later[-1].wall_time < time.time()
    assert PASSWORD not in source.name


@pytest.mark.parametrize("failure", ["restart", "silence"])
def test_a_camera_that_fails_is_reconnected_and_the_gap_is_told(url, feed, caplog, failure):
    caplog.set_level(logging.INFO)

    def read_until(holds):
        while not holds():
            seen.append(next(pictures))

    seen = []
    with publishing(url + failure, feed) as held:
        source = open_source(url + failure, timeout=1.5)
        pictures = source.pictures()
        read_until(lambda: len(seen) > 2)
        if failure == "silence":
            held.set()
            while "reconnecting" not in caplog.text:
                time.sleep(0.02)
            held.clear()
            read_until(lambda: source.gaps)
    if failure == "restart":
        while "no such stream" not in caplog.text:
            time.sleep(0.02)
        with publishing(url + failure, feed):
            read_until(lambda: source.gaps)
    source.stop()
    assert list(pictures) == []
    before, after = seen[-2:]
    assert source.gap_seconds == after.gap > camera.FIRST_RETRY
    assert after.time - before.time == pytest.approx(after.gap + after.dropped / 40, abs=0.01)
    assert "after a gap of" in caplog.text
    assert PASSWORD not in caplog.text


def test_silence_is_waited_for_once_and_counted_whole(url, feed, monkeypatch):
    """FFmpeg ends a wait that times out with the packet that it held, as if the camera had sent it then."""
    waits, demux = [], camera._Feed._keep_up

    def timed(packets):
        while True:
            asked = time.monotonic()
            try:
                packet = next(packets, None)
            finally:
                waits.append(time.monotonic() - asked)
            if packet is None:
                return
            yield packet

    monkeypatch.setattr(camera._Feed, "_keep_up", lambda self, packets: demux(self, timed(packets)))
    with publishing(url, feed) as held:
        source = open_source(url, timeout=1.5)
        pictures = source.pictures()
        next(pictures)
        held.set()
        while max(waits) < 1.5:
            time.sleep(0.02)
        count = len(waits)
        time.sleep(0.3)
        assert len(waits) == count
        held.clear()
        assert next(picture for picture in pictures if picture.gap).gap > 1.8
    source.stop()


def test_rtsp_failures_are_named(url):
    assert "no such stream" in refusal(url)
    assert "login was refused" in refusal(url.replace("viewer", "nobody"))


def test_a_closed_port_and_a_silent_one():
    assert "refused" in refusal(f"rtsp://me:{PASSWORD}@127.0.0.1:{free_port()}/a")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        host = f"127.0.0.1:{silent.getsockname()[1]}"
        for scheme in ("rtsp", "http"):
            message = refusal(f"{scheme}://{host}/a?password={PASSWORD}", timeout=0.2)
            assert message.startswith(f"{scheme}://{host}: no answer in 0.2 s")


@pytest.mark.parametrize(
    "address",
    ["rtsp://me:a@{}@cam/1", "rtsp://me:{}/x@cam/1", "rtsp://cam/user=me&password={}", "http://cam?p=a@{}"],
)
def test_no_part_of_a_password_is_in_the_name(address):
    assert PASSWORD not in repr(addresses.network(address.format(PASSWORD), 1))


def test_a_mistyped_address_keeps_its_password():
    for name in (f"me:{PASSWORD}@camera/1", f"rtsp:/me:{PASSWORD}@camera/1"):
        assert "no such file" in refusal(name)


def test_motion_jpeg_is_live_and_timed_by_arrival():
    def answer(request):
        reply(request, Content_Type="multipart/x-mixed-replace; boundary=next")
        for index in itertools.count():
            Image.fromarray(scene(index)).save(file := io.BytesIO(), "JPEG")
            head = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {file.tell()}\r\n\r\n"
            request.wfile.write(head.encode() + file.getvalue() + b"\r\n")
            time.sleep(0.01)

    with http_server(answer) as host:
        source = open_source(f"http://{host}/")
        pictures = list(itertools.islice(source.pictures(), 20))
    assert source.live
    assert pictures[-1].time == pytest.approx(pictures[-1].wall_time - pictures[0].wall_time, abs=0.05)


def test_packets_that_pile_up_are_skipped_to_the_next_full_picture(tmp_path, monkeypatch):
    data = write_video(tmp_path / "a.ts", [scene(i) for i in range(200)]).read_bytes()
    show = camera.Display.show
    monkeypatch.setattr(camera, "BEHIND", 0.05)
    monkeypatch.setattr(camera.Display, "show", lambda *args: time.sleep(0.01) or show(*args))
    assert 0 < len(list(open_source(write_to_pipe(tmp_path / "pipe", data), camera=True).pictures())) < 150


def test_a_download_is_a_file_and_a_cut_one_is_damaged(tmp_path):
    path = write_video(tmp_path / "a.mkv", noise(20))
    data = path.read_bytes()

    def answer(request):
        reply(request, data[: len(data) // 2] if "cut" in request.path else data, Content_Length=len(data))

    with http_server(answer) as host:
        pictures, (kept, damage) = read(f"http://{host}/a"), read_damaged(f"http://{host}/cut")
    assert [(p.time, p.image.tobytes()) for p in pictures] == [
        (p.time, p.image.tobytes()) for p in read(path)
    ]
    assert f"kept {len(kept)} frames of about 20" in damage


def test_an_address_cannot_lead_to_another():
    asked = []

    def answer(request):
        asked.append(request.path)
        if request.path == "/moved":
            return reply(request, status=302, Location=f"http://{host}/other.ts")
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://{host}/other.ts\n#EXT-X-ENDLIST\n"
        reply(request, playlist.encode(), Content_Type="application/vnd.apple.mpegurl")

    with http_server(answer) as host:
        assert "playlists" in refusal(f"http://{host}/list.m3u8")
        assert "redirect" in refusal(f"http://{host}/moved")
    assert "/other.ts" not in asked


def test_certificates_are_checked(tmp_path, monkeypatch):
    require("openssl")
    data, pem = write_video(tmp_path / "a.mkv", noise(3)).read_bytes(), tmp_path / "own.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1"
    more = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", tmp_path / "key", "-out", pem]
    subprocess.run([*make.split(), *more], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, tmp_path / "key")
    with http_server(lambda request: reply(request, data, Content_Length=len(data)), tls) as host:
        assert "certificate" in refusal(f"https://{host}/")
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert len(read(f"https://{host}/")) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="webcams are files only on Linux")
def test_a_missing_webcam_is_named():
    assert "there is no /dev/video97" in refusal(97)

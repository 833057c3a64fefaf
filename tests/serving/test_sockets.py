import json

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

from tests.media.clips import read, scene, write_video
from tests.serving.servers import encode, records, until_closed
from tests.serving.staged import PATIENCE
from tubelet.media.writers import json_line

END = json.dumps({"end": True})


def test_each_stream_keeps_its_own_state_and_equals_a_single_run(serve, engine, video, tmp_path):
    def alone(path, **options):
        stream = engine.stream(**options)
        frames = [each for picture in read(path) for each in stream.push(picture.image, time=picture.time)]
        return "".join(map(json_line, frames + stream.flush()))

    uneven = [0, 0.04, 0.2, 0.24, 0.5, 0.54]
    other = write_video(tmp_path / "other.mkv", [scene(20 + n) for n in range(6)], times=uneven)
    server, answers, timed = serve(), [], read(other)
    with server.socket("every=4&fps=25") as live, server.socket("mode=clip&every=4") as late:
        for picture in read(video):
            live.send(encode(picture.image))
            answers.append(live.recv(PATIENCE))
            if timed:
                late.send(json.dumps({"time": timed[0].time}))
                late.send(encode(timed.pop(0).image))
        late.send(END)
        assert until_closed(late) == (records(alone(other, mode="clip", every=4)), 1000)
    assert answers == alone(video, mode="live", every=4).splitlines(keepends=True)
    assert server.metric("tubelet_frames_total", kind="websocket") == 18


def test_rubbish_ends_its_own_stream_after_the_frames_before_it(serve):
    server, frame = serve(frame_pixels=10_000, frame_bytes=50_000), encode(scene(), "JPEG")
    with server.socket() as bystander:
        for messages, code, error in [
            ([b"rubbish"], 1007, "not a whole image"),
            ([b""], 1007, "not a whole image"),
            ([frame[:-200]], 1007, "not a whole image"),
            (["hello"], 1007, "send frames as binary"),
            (['{"time": NaN}'], 1007, "must be"),
            (['{"time": -1}', frame], 1007, "no earlier than the last"),
            ([encode(scene(0, 64, 64))], 1007, "a frame of 64x64 follows frames of 96x64"),
            ([encode(np.zeros((101, 100), np.uint8))], 1009, "over the limit of 10,000 pixels"),
        ]:
            with server.socket("mode=clip") as socket:
                for message in (frame, *messages):
                    socket.send(message)
                (first, last), closed = until_closed(socket)
            assert (first["frame"], closed) == (0, code)
            assert error in last["error"]
        with server.socket() as socket:
            socket.send(bytes(50_001))
            assert until_closed(socket) == ([], 1009)
        bystander.send(frame)
        assert json.loads(bystander.recv(PATIENCE))["frame"] == 0


def test_a_handshake_is_refused_with_its_reason(serve):
    server = serve(streams=1)

    def refusal(query):
        with pytest.raises(InvalidStatus) as refused:
            server.socket(query)
        return refused.value.response.status_code, json.loads(refused.value.response.body)["error"]

    assert refusal("fps=0")[0] == 400
    assert refusal("every=0") == (400, "every 0: choose auto or a whole number from 1 to 100")
    with server.socket() as socket:
        assert refusal("")[0] == 429
        socket.send(encode(scene()))
        socket.close_socket()  # with no goodbye
    server.wait_for_streams(0)


def test_an_idle_stream_is_closed(serve):
    with serve(idle_seconds=1).socket() as socket:
        assert until_closed(socket) == ([{"error": "no frame came for 1 s; connect again"}], 1008)

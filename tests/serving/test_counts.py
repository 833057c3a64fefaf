"""Lines and zones give what `tubelet track` gives, in lines that the API's description describes."""

import json

import pytest
from websockets.exceptions import InvalidStatus

from tests.media.clips import read
from tests.serving.servers import described, encode, records, until_closed
from tests.serving.staged import clip
from tubelet.cli.main import main

LINE, ZONE = "Tür=40,0,40,64", "30,30,96,30,96,64,30,64"


@pytest.fixture
def walk(tmp_path):
    return clip(tmp_path / "walk.mp4", frames=36)


@pytest.fixture
def events(engine, walk, tmp_path):
    path = tmp_path / "events.jsonl"
    main(["track", str(walk), "--backend", "cpu", "--line", LINE, "--zone", ZONE, "--events", str(path)])
    return records(path.read_text())


def test_an_upload_and_a_websocket_give_the_events_of_a_single_run(serve, walk, events, alone):
    server = serve()
    lines = described(server, "/v1/track", server.track(walk, line=LINE, zone=ZONE).text)
    *frames, totals = lines
    assert [event for each in lines for event in each.get("events", ())] == events
    assert sorted(event["event"] for event in events) == ["enter", "exit", "right"]
    assert totals["counts"] == {
        "Tür": {"left": {}, "right": {"person": 1}},
        "zone 1": {"enter": {"person": 1}, "exit": {"person": 1}},
    }
    assert totals["seconds"] == {"zone 1": {"person": events[-1]["seconds"]}}
    assert [frame["objects"] for frame in frames] == [frame["objects"] for frame in records(alone(walk))]

    with server.socket(f"mode=clip&fps=25&line=T%C3%BCr={LINE[4:]}&zone={ZONE}") as socket:
        for picture in read(walk):
            socket.send(encode(picture.image))
        socket.send(json.dumps({"end": True}))
        messages, code = until_closed(socket)
    assert (len(messages), messages[-1]["counts"], code) == (37, totals["counts"], 1000)
    assert sum(len(each.get("events", ())) for each in messages) == 3


def test_a_damaged_upload_has_its_totals_before_its_error(serve, walk, tmp_path):
    cut = clip(tmp_path / "cut.mkv", frames=36)
    cut.write_bytes(cut.read_bytes()[:-200])
    server = serve()
    *_, totals, last = described(server, "/v1/track", server.track(cut, line=LINE).text)
    assert (totals["counts"]["Tür"]["right"], list(last)) == ({"person": 1}, ["error"])


def test_the_point_that_is_counted_can_be_chosen(serve, walk):
    server, low = serve(), "40,56,40,64"
    totals = [records(server.track(walk, line=low, point=point).text)[-1] for point in ("bottom", "top")]
    assert [each["counts"]["line 1"]["right"] for each in totals] == [{"person": 1}, {}]


def test_a_bad_shape_is_refused(serve, video):
    server = serve()
    for options, message in [
        ({"line": "1,2,3"}, "needs four numbers"),
        ({"point": "nose"}, "choose from"),
        ({"line": "a,b,c,d"}, "numbers"),
        ({"line": "1,2,nan,4"}, "numbers"),
        ({"line": [LINE, LINE]}, "two have the same name"),
        ({"zone": "0,0,5,5,9,9"}, "has no area"),
        ({"line": "500,0,500,64"}, "misses the frame, which is 96x64"),
        ({"line": ["1,2,3,4"] * 65}, "at most 64"),
    ]:
        answer = server.track(video, **options)
        assert (answer.status_code, message in answer.json()["error"]) == (400, True), answer.text
    with pytest.raises(InvalidStatus, match="400"):
        server.socket("line=1,2,3")
    with server.socket("line=500,0,500,64") as socket:
        socket.send(encode(read(video)[0].image))
        messages, code = until_closed(socket)
    assert (code, "misses the frame" in messages[-1]["error"]) == (1007, True)

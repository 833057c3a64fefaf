from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import ColorRange, Colorspace

from tests.media.clips import distance, make_frame, read, scene, write_video
from tests.media.test_outputs import write
from tubelet.media.drawing import Painter, colour_of
from tubelet.media.lettering import NO_CHARACTER, lettering
from tubelet.media.reader import open_source


def draw(source, path, boxes=()):
    frames = [make_frame(p.index, boxes, time=p.time, image=p.pixels) for p in source.pictures()]
    return write([path], source, frames), frames


@pytest.mark.parametrize("times", [[0], [0, 0.04, 0.05, 0.5, 3.0]])
def test_drawn_video_suits_a_browser_and_keeps_timing_and_colours(tmp_path, times):
    image = scene(0, 97, 65)
    source = open_source(write_video(tmp_path / "in.webm", [image] * 3, codec="libvpx"))
    frames = [make_frame(index, time=time, image=image) for index, time in enumerate(times)]
    path = write([tmp_path / "cam:1 %d.mp4"], source, frames)
    with av.open(f"file:{path}") as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 98, 66)
        assert container.duration / av.time_base == pytest.approx(times[-1] + 0.04)
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    pictures = read(path)
    assert [picture.time for picture in pictures] == pytest.approx(times)
    assert distance(pictures[0].image[:65, :97], image) <= 4


def test_a_gap_too_long_for_mp4_does_not_spoil_the_times_after_it(tmp_path):
    source = open_source(write_video(tmp_path / "in.mp4", [scene()]))
    frames = [make_frame(index, time=time) for index, time in enumerate([0, 1, 90_000, 90_001])]
    times = [picture.time for picture in read(write([tmp_path / "a.mp4"], source, frames))]
    assert times == pytest.approx([0, 1, 21_601, 21_602])


def test_boxes_and_trails_have_their_ids_colour_and_trails_fade():
    painter, black = Painter(200, 200), np.zeros((200, 200, 3), np.uint8)

    def paint(time, left):
        return painter.paint(make_frame(0, [[left, 50, left + 20, 100]], ids=[7], time=time, image=black))

    paint(0, 10)
    image = paint(0.5, 100)
    assert tuple(image[75, 100]) == tuple(image[100, 60]) == colour_of(7) != colour_of(8)
    assert image[38:50, 100:140].any()
    assert not paint(1.9, 100)[100, 60].any()
    assert not black.any()


def tagged(matrix, range):
    def setup(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, range

    return {"setup": setup, "colour": {"dst_colorspace": matrix, "dst_color_range": range}}


@pytest.mark.parametrize(
    "options",
    [
        {},
        tagged(Colorspace.ITU709, ColorRange.MPEG),
        tagged(Colorspace.ITU709, ColorRange.JPEG),
        {"codec": "mjpeg", "pix_fmt": "yuvj422p"},
        {"codec": "ffv1", "pix_fmt": "yuv420p10le"},
        {"codec": "ffv1", "pix_fmt": "bgr0"},
        {"setup": lambda stream: stream.set_display_rotation(90)},
        {"setup": lambda stream: setattr(stream.codec_context, "sample_aspect_ratio", Fraction(3, 2))},
    ],
)
def test_drawing_on_the_planes_gives_the_picture_that_rgb_does(tmp_path, options):
    name = "in.mkv" if "codec" in options else "in.mp4"
    source = open_source(write_video(tmp_path / name, [scene(0, 320, 240)] * 2, **options))
    before = next(source.pictures()).image
    path, (frame, _) = draw(source, tmp_path / "a.mp4", [[60, 60, 200, 180]])
    assert frame._image._rgb is None
    assert (frame.image == before).all()
    drawn, painted = read(path)[0].image, Painter(source.width, source.height).paint(frame)
    for top, left in ((10, 10), (10, 220), (200, 10)):
        assert distance(drawn[top:, left:][:9, :9], painted[top:, left:][:9, :9]) <= 4
    assert (
        distance(drawn[48:58, 62:100], painted[48:58, 62:100])
        < distance(before[48:58, 62:100], painted[48:58, 62:100]) / 3
    )


def test_labels_in_a_crowd_leave_the_objects_to_be_seen():
    corners = np.stack(np.meshgrid(np.arange(100, 800, 34), np.arange(100, 400, 26)), -1).reshape(-1, 2)
    boxes = np.hstack([corners, corners + np.array((30, 22))])
    image = Painter(960, 540).paint(make_frame(0, boxes, image=np.zeros((540, 960, 3), np.uint8)))
    assert np.mean([image[y0 + 3 : y1 - 3, x0 + 3 : x1 - 3].any(-1).mean() for x0, y0, x1, y1 in boxes]) < 0.1
    assert image[90:98, 100:110].any()  # where there is room, there is a label


@pytest.mark.parametrize("letter", "üłЖΩאبก")
def test_letters_of_other_scripts_are_not_empty_boxes(letter):
    assert lettering(letter, 20).tobytes() != lettering(NO_CHARACTER, 20).tobytes()


def with_beep(path, codec, layout):
    """Two seconds, with a tone from 1.2 s to 1.4 s."""
    with av.open(path, "w") as out:
        video = out.add_stream("libx264", 25, width=96, height=64)
        audio = out.add_stream(codec, 44100, layout=layout)
        times = np.arange(2 * 44100) / 44100
        tone = (np.sin(3000 * times) * (abs(times - 1.3) < 0.1) / 2).astype(np.float32)
        sound = av.AudioFrame.from_ndarray(tone[None], "fltp", "mono")
        sound.sample_rate, sound.pts = 44100, 0
        for index in range(50):
            out.mux(video.encode(av.VideoFrame.from_ndarray(scene(index), "rgb24")))
        out.mux([*video.encode(), *audio.encode(sound), *audio.encode()])
    return path


@pytest.mark.parametrize(("start", "end"), [(0, 2), (1, 1.6)])
@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [("a.mp4", "aac", "stereo"), ("a.mov", "pcm_s16le", "mono"), ("a.ts", "ac3", "5.1")],
)
def test_the_drawn_video_keeps_the_sound_in_step(tmp_path, name, codec, layout, start, end):
    source = open_source(with_beep(tmp_path / name, codec, layout))
    source.select(start, end)
    with av.open(draw(source, tmp_path / "drawn.mp4")[0]) as drawn:
        assert drawn.streams.audio[0].codec_context.name == "aac"
        samples = np.concatenate([frame.to_ndarray()[0] for frame in drawn.decode(audio=0)])
    loud = np.flatnonzero(abs(samples) > abs(samples).max() / 2) / 48000
    assert [loud[0], loud[-1], len(samples) / 48000] == pytest.approx(
        [1.2 - start, 1.4 - start, end - start], abs=0.03
    )

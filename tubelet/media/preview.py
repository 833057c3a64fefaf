"""A window that shows the drawn frames as they come."""

import time
from collections.abc import Callable

from PIL import Image

from tubelet.analytics.counting import Counter
from tubelet.errors import TubeletError
from tubelet.frame import Frame
from tubelet.media.drawing import Painter
from tubelet.media.source import Source

MOST_RATE = 60  # frames a second; showing more would only slow the run


class Preview:
    def __init__(self, source: Source, counter: Counter | None = None) -> None:
        try:
            import tkinter
        except ImportError:
            raise TubeletError(
                "--show: this Python has no tkinter; install it (Debian: python3-tk)"
            ) from None
        try:
            self.window = tkinter.Tk()
        except tkinter.TclError:
            raise TubeletError("--show: there is no display; write the video with -o drawn.mp4") from None
        self.window.title("Tubelet")
        self._label = tkinter.Label(self.window, borderwidth=0)
        self._label.pack()
        self._painter, self._shown = Painter(source.width, source.height, counter), 0.0

    def on_close(self, stop: Callable[[], None]) -> None:
        """`stop` is called for the close button, Q and Escape."""
        self.window.protocol("WM_DELETE_WINDOW", stop)
        for key in ("q", "<Escape>"):
            self.window.bind(key, lambda _: stop())

    def write(self, frame: Frame) -> None:
        from PIL import ImageTk

        if time.monotonic() - self._shown < 1 / MOST_RATE:
            return
        image = Image.fromarray(self._painter.paint(frame))
        image.thumbnail((0.9 * self.window.winfo_screenwidth(), 0.9 * self.window.winfo_screenheight()))
        self._photo = ImageTk.PhotoImage(image, master=self.window)  # Tk keeps no reference to it
        self._label.configure(image=self._photo)
        self.window.update()
        self._shown = time.monotonic()

    def close(self) -> None:
        self.window.destroy()

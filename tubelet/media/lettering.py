"""Renders labels in any script."""

import functools
import io
import logging

from PIL import Image, ImageDraw, ImageFont

# For what FiraGO lacks, which is chiefly Chinese, Japanese and Korean: those of Linux, Windows and macOS.
SYSTEM_FONTS = (
    *("NotoSansCJK-Regular.ttc", "DroidSansFallbackFull.ttf", "DejaVuSans.ttf"),
    *("msyh.ttc", "malgun.ttf", "Nirmala.ttf", "Arial Unicode.ttf"),
)
NO_CHARACTER = "\U0010ffff"

logger = logging.getLogger(__name__)


@functools.lru_cache(4096)  # text is the dearest thing to draw
def lettering(text: str, size: int) -> Image.Image:
    """A mask of one line of text with a margin. Its sides are even."""
    text, margin = " ".join(text.split()), max(1, size // 6)
    font = _font(_face_with("".join(sorted({each for each in text if not each.isascii()}))), size)
    assert font
    width, height = round(font.getlength(text)) + 2 * margin, round(1.15 * size)
    mask = Image.new("L", (width + width % 2, height + height % 2))
    ImageDraw.Draw(mask).text((margin, round(0.9 * size)), text, 255, font, "ls")
    return mask


@functools.lru_cache(256)
def _face_with(characters: str) -> str | None:
    for face in (None, *SYSTEM_FONTS):
        if font := _font(face, 16):
            missing = bytes(font.getmask(NO_CHARACTER))
            if all(bytes(font.getmask(each)) != missing for each in characters):
                return face
    logger.warning("No font here has all of %r; install Noto Sans CJK (Debian: fonts-noto-cjk)", characters)
    return None


@functools.lru_cache(64)
def _font(face: str | None, size: int) -> ImageFont.FreeTypeFont | None:
    """face: the file name of a system's font, or None for FiraGO."""
    if face is None:
        import pymupdf_fonts

        return ImageFont.truetype(io.BytesIO(pymupdf_fonts.myfont("figo")), size)
    try:
        return ImageFont.truetype(face, size)
    except OSError:
        return None

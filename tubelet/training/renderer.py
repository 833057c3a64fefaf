"""Draws generated objects, each a handful of textured, shaded shapes between an ellipse and a rectangle."""

import numba
import numpy as np
from numpy.typing import NDArray

PART = np.dtype(
    [
        ("centre", "f4", 2),  # pixels
        ("along", "f4", 2),  # the two half-axes
        ("across", "f4", 2),
        ("blur", "f4", 2),  # its motion while the shutter is open
        ("depth", "f4"),  # the largest is drawn first
        ("square", "f4"),  # 0 for an ellipse, 1 for a parallelogram
        ("taper", "f4"),
        ("ragged", "f4"),  # how far the texture eats into the outline
        ("curved", "f4"),  # 1 where the texture wraps round a limb, 0 on a flat panel
        ("colour", "f4", 3),
        ("contrast", "f4"),
        ("shading", "f4"),  # the light's slope across it
        ("opacity", "f4"),  # under 1, it is a shadow and hides nothing
        ("texture", "i4"),
        ("texel", "f4", 2),  # at the centre
        ("texels", "f4", 2),  # on each half-axis
        ("owner", "i4"),
    ]
)


def part_boxes(parts: NDArray[np.void]) -> NDArray[np.float32]:
    """(..., 4) corners, pixels."""
    along, across, square = np.abs(parts["along"]), np.abs(parts["across"]), parts["square"][..., None]
    half = np.hypot(along, across) * (1 - square) + (along + across) * square
    return np.concatenate([parts["centre"] - half, parts["centre"] + half], -1)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def draw(
    image: NDArray[np.uint8],
    owners: NDArray[np.int8],
    areas: NDArray[np.int64],
    parts: NDArray[np.void],
    boxes: NDArray[np.float32],
    textures: NDArray[np.int8],
) -> None:
    """Draws `parts` (P,), whose `part_boxes` are given, over `image` (H, W, 3), an object at a time.

    Writes who is seen at each pixel to `owners` (H, W), and adds all of each object's pixels to `areas`.
    """
    one, half, zero = np.float32(1), np.float32(0.5), np.float32(0)
    height, width = owners.shape
    wrap = textures.shape[1] - 1
    for index in np.argsort(-parts["depth"], kind="mergesort"):
        part, box = parts[index], boxes[index]
        (ux, uy), (vx, vy), (blur_x, blur_y) = part["along"], part["across"], part["blur"]
        determinant = ux * vy - uy * vx
        if abs(determinant) < 0.05:
            continue
        # From pixels to the part's own axes, a and b, on which it runs from -1 to 1.
        ax, ay, bx, by = vy / determinant, -vx / determinant, -uy / determinant, ux / determinant
        soft_a = np.hypot(ax, ay) + abs(ax * blur_x + ay * blur_y)
        soft_b = np.hypot(bx, by) + abs(bx * blur_x + by * blur_y)
        taps = min(4, 1 + int(np.hypot(blur_x, blur_y) / 1.5))
        share = one / np.float32(taps)
        step_s = (ax * blur_x + ay * blur_y) * part["texels"][0] * share
        step_t = (bx * blur_x + by * blur_y) * part["texels"][1] * share
        texture, reach = textures[part["texture"]], one + half * max(soft_a, soft_b) + abs(part["taper"])
        square, taper, ragged, curved = part["square"], part["taper"], part["ragged"], part["curved"]
        (cx, cy), (red, green, blue), owner = part["centre"], part["colour"], part["owner"]
        (s0, t0), (s_scale, t_scale) = part["texel"], part["texels"]
        contrast, shading, opacity = part["contrast"] * share, part["shading"], part["opacity"]
        pad_x, pad_y = 1 + abs(blur_x) / 2 + abs(taper * vx), 1 + abs(blur_y) / 2 + abs(taper * vy)
        for y in range(max(0, int(box[1] - pad_y)), min(height, int(box[3] + pad_y) + 1)):
            dy = np.float32(y) + half - cy
            for x in range(max(0, int(box[0] - pad_x)), min(width, int(box[2] + pad_x) + 1)):
                dx = np.float32(x) + half - cx
                a, b = ax * dx + ay * dy, bx * dx + by * dy
                if abs(a) > reach or abs(b) > reach:
                    continue
                b /= max(one + taper * a, half)
                radius = np.sqrt(a * a + b * b) + np.float32(1e-6)
                inside = one - radius - square * (max(abs(a), abs(b)) - radius)
                softness = (a * a * soft_a + b * b * soft_b) / (radius * radius) + np.float32(1e-6)
                if inside < -half * softness:
                    continue
                s = s0 + a * s_scale - half * step_s * np.float32(taps - 1)
                t = t0 + b * (one + half * curved * b * b) * t_scale - half * step_t * np.float32(taps - 1)
                r = g = bl = zero
                for _ in range(taps):
                    row, column = np.floor(s), np.floor(t)
                    down, right = s - row, t - column
                    for corner in range(4):
                        i, j = (int(row) + (corner >> 1)) & wrap, (int(column) + (corner & 1)) & wrap
                        weight = (down if corner >> 1 else one - down) * (
                            right if corner & 1 else one - right
                        )
                        r += weight * np.float32(texture[i, j, 0])
                        g += weight * np.float32(texture[i, j, 1])
                        bl += weight * np.float32(texture[i, j, 2])
                    s, t = s + step_s, t + step_t
                alpha = min(one, (inside - ragged * share * max(g, zero)) / softness + half) * opacity
                if alpha <= 0:
                    continue
                light = one + shading * b - np.float32(0.2) * curved * b * b
                for channel, value in enumerate(
                    (red + contrast * r, green + contrast * g, blue + contrast * bl)
                ):
                    under = np.float32(image[y, x, channel])
                    over = min(max(value * light, zero), np.float32(255))
                    image[y, x, channel] = np.uint8(under + alpha * (over - under) + half)
                if alpha > half and opacity == one and owners[y, x] != owner:
                    owners[y, x] = owner
                    areas[owner] += 1

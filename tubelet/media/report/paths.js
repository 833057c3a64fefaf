// The paths of the counted point, over the still frame.

/** A list of points for each stretch of the track that is shown within the filter's times. */
function pathsOf(track) {
  const [across, down] = run.point.place;
  const point = ([x0, y0, x1, y1]) => [x0 + across * (x1 - x0), y0 + down * (y1 - y0)];
  return track.runs.flatMap((samples) => {
    const from = Math.max(samples[0], view.from), to = Math.min(samples.at(-SAMPLE), view.to);
    if (from > to) return [];
    const boxes = [boxAt(track, from)];
    for (let n = 0; n < samples.length; n += SAMPLE) {
      if (from < samples[n] && samples[n] < to) boxes.push(samples.slice(n + 1, n + SAMPLE));
    }
    return [[...boxes, boxAt(track, to)].map(point)];
  });
}

function drawPaths() {
  const { pen, unit } = surface($("paths")), many = view.tracks.length > 200;
  pen.globalAlpha = clamp(10 / Math.sqrt(view.tracks.length), 0.15, 1);
  pen.lineWidth = (many ? 0.99 / devicePixelRatio : 2) * unit; // hairlines are drawn many times faster
  for (const track of view.tracks) {
    pen.strokeStyle = track.colour;
    pen.beginPath();
    for (const points of pathsOf(track)) {
      pen.moveTo(...points[0]);
      for (const point of points) pen.lineTo(...point);
    }
    pen.stroke();
  }
}

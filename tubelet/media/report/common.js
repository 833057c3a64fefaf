// The run's data, the filter, and helpers. Times are seconds in the source, and points are its pixels.
const $ = (id) => document.getElementById(id);
const run = JSON.parse($("run").textContent);
const tracks = JSON.parse($("tracks").textContent);
const [width, height] = run.size;
const start = run.edges[0], end = run.edges.at(-1);
const SAMPLE = 5; // numbers in a track's run: time, x0, y0, x1, y1

for (const track of tracks) {
  track.first = track.runs[0][0];
  track.last = track.runs.at(-1).at(-SAMPLE);
}
tracks.sort((a, b) => a.first - b.first || a.id - b.id);

const view = { label: null, from: start, to: end, tracks, chosen: null, time: start };
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Children that are strings become text, never markup. */
function element(tag, attributes = {}, ...children) {
  const isSvg = ["svg", "rect", "line", "text", "title"].includes(tag);
  const made = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function duration(seconds) {
  const whole = Math.floor(seconds + 1e-3), two = (number) => String(number).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes % 60)}`}:${two(whole % 60)}`;
}

const date = (time) => new Date(1000 * (run.clock + time) + 1).toISOString().slice(0, 19).replace("T", " ");
const clock = (time) => (run.clock === null ? duration(time) : date(time).slice(end - start > 86400 ? 5 : 11));

/** Clears a canvas that covers the picture. `unit` is the source's pixels to one of the screen's. */
function surface(canvas) {
  const box = canvas.getBoundingClientRect();
  const columns = Math.round(box.width * devicePixelRatio), rows = Math.round(box.height * devicePixelRatio);
  if (canvas.width !== columns || canvas.height !== rows) Object.assign(canvas, { width: columns, height: rows });
  const pen = canvas.getContext("2d");
  pen.setTransform(columns / width, 0, 0, rows / height, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.lineJoin = pen.lineCap = "round";
  return { pen, unit: width / box.width };
}

function tag({ pen, unit }, text, x, y, colour) {
  pen.font = `${12 * unit}px system-ui, sans-serif`;
  const across = pen.measureText(text).width + 6 * unit, down = 16 * unit;
  const left = Math.max(Math.min(x, width - across), 0), top = clamp(y - down, 0, height - down);
  pen.fillStyle = colour;
  pen.fillRect(left, top, across, down);
  pen.fillStyle = "#000";
  pen.fillText(text, left + 3 * unit, top + 12 * unit);
}

/** An open line through the points, edged in black so that it shows on any picture. */
function outline({ pen, unit }, points, colour, thickness = 2) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  for (const [style, size] of [["#000", thickness + 2], [colour, thickness]]) {
    Object.assign(pen, { strokeStyle: style, lineWidth: size * unit });
    pen.stroke();
  }
}

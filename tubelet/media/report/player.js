// The video, and the boxes over it.
const video = $("video");
const ROUNDING = 0.002; // seconds, of the times in the data
const CROWD = 15; // among more boxes, only the chosen one has a label

function boxAt(track, time) {
  const samples = track.runs.find((each) => each[0] - ROUNDING <= time && time <= each.at(-SAMPLE) + ROUNDING);
  if (!samples) return null;
  let before = 0;
  while (before + 2 * SAMPLE < samples.length && samples[before + SAMPLE] < time) before += SAMPLE;
  const after = Math.min(before + SAMPLE, samples.length - SAMPLE);
  const share = clamp((time - samples[before]) / (samples[after] - samples[before] || 1), 0, 1);
  return [1, 2, 3, 4].map((n) => samples[before + n] + share * (samples[after + n] - samples[before + n]));
}

function drawBoxes() {
  const canvas = surface($("boxes")), { pen, unit } = canvas;
  const boxes = view.tracks.map((track) => [track, boxAt(track, view.time)]).filter(([, box]) => box);
  boxes.sort(([a], [b]) => (a === view.chosen) - (b === view.chosen)); // that one on top
  for (const shape of run.shapes) outline(canvas, [...shape.points, shape.points[0]], "#fff", 1);
  for (const [track, [x0, y0, x1, y1]] of boxes) {
    const chosen = track === view.chosen;
    Object.assign(pen, { strokeStyle: track.colour, lineWidth: (chosen ? 4 : 1.5) * unit });
    pen.strokeRect(x0, y0, x1 - x0, y1 - y0);
    const roomy = x1 - x0 > 60 * unit;
    if (chosen || boxes.length <= CROWD) {
      tag(canvas, chosen || roomy ? `${track.label} ${track.id}` : String(track.id), x0, y0, track.colour);
    }
  }
}

function showTime(time) {
  view.time = time;
  $("now").textContent = clock(time);
  $("position").setAttribute("aria-valuetext", clock(time));
  if (!video.paused) $("position").value = (time - start) / run.step;
  placePlayhead();
  drawBoxes();
}

function seek(time) {
  video.currentTime = clamp(time, start, end) - start + ROUNDING;
  $("position").value = (time - start) / run.step;
}

/** Runs once the whole file is parsed. Each piece leaves the page as it is decoded. */
async function loadVideo() {
  const pieces = [];
  for (const holder of document.querySelectorAll('script[type="text/plain"]')) {
    const text = atob(holder.textContent), bytes = new Uint8Array(text.length);
    for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
    pieces.push(new Blob([bytes]));
    holder.remove();
    if (pieces.length % 8 === 0) await new Promise((resolve) => setTimeout(resolve));
  }
  video.src = URL.createObjectURL(new Blob(pieces, { type: "video/mp4" }));
}

function setUpPlayer() {
  const toggle = () => (video.paused ? video.play().catch(() => {}) : video.pause());
  const onFrame = (_, frame) => {
    showTime(start + frame.mediaTime);
    video.requestVideoFrameCallback(onFrame);
  };
  video.requestVideoFrameCallback(onFrame);
  video.onloadeddata = () => ($("loading").textContent = "");
  video.onerror = () => ($("loading").textContent = "cannot be played: the file is cut short, or this browser has no H.264");
  video.onplay = video.onpause = () => ($("play").textContent = video.paused ? "Play" : "Pause");
  $("play").onclick = $("boxes").onclick = toggle;
  $("speed").onchange = () => (video.defaultPlaybackRate = video.playbackRate = Number($("speed").value));
  $("position").max = Math.max(Math.round((end - start) / run.step) - 1, 1);
  $("position").oninput = () => seek(start + $("position").value * run.step);
  addEventListener("DOMContentLoaded", loadVideo);
}

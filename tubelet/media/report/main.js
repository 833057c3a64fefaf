// The heading and the filter, and the first drawing of everything.
const labels = [...new Set(tracks.map((track) => track.label))].sort();
const STEPS = clamp(Math.round(end - start), 10, 1000); // of the time filter

function drawAll() {
  for (const draw of [drawTimeline, drawBoxes, drawPaths, drawSketch, drawCharts]) draw();
}

function readFilter(moved) {
  const from = $("from"), to = $("to");
  if (moved === from) from.value = Math.min(from.value, to.value - 1);
  if (moved === to) to.value = Math.max(to.value, Number(from.value) + 1);
  for (const input of [from, to]) {
    view[input.id] = start + ((end - start) * input.value) / STEPS;
    $(`${input.id}-time`).value = clock(view[input.id]);
    input.setAttribute("aria-valuetext", clock(view[input.id]));
  }
  view.label = labels[$("class").selectedIndex - 1] ?? null;
  view.tracks = tracks.filter((track) =>
    (view.label === null || track.label === view.label) && track.last >= view.from && track.first <= view.to);
  list.scrollTop = 0;
}

document.title = `${run.name} · Tubelet`;
document.body.style.setProperty("--aspect", width / height);
$("name").textContent = run.name;
$("about").textContent = [
  ...(run.clock === null ? [] : [date(start)]), `${duration(end - start)} long`, `${width}×${height}`,
].join(" · ");
$("still").src = run.still;
$("class").append(...labels.map((label) => element("option", {}, label)));
$("from").max = $("to").max = STEPS;
$("from").value = 0;
$("to").value = STEPS;
$("filter").oninput = (event) => {
  readFilter(event.target);
  drawAll();
};
$("filter").onsubmit = (event) => event.preventDefault();
readFilter();
setUpPlayer();
setUpTimeline();
setUpShapes();
showTime(start);
drawAll();
addEventListener("resize", drawAll);

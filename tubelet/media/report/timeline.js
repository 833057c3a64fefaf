// A row for each tubelet. Only those in sight are elements, so any number opens as fast.
const list = $("list");
const ROW = parseFloat(getComputedStyle(list).getPropertyValue("--row"));
const share = (time) => (time - view.from) / (view.to - view.from);

function placePlayhead() {
  list.style.setProperty("--playhead", `${100 * share(view.time)}%`);
}

function rowOf(track, place) {
  const left = Math.max(share(track.first), 0), right = Math.min(share(track.last), 1);
  const style = `left:min(${100 * left}%,100% - 4px);width:${100 * (right - left)}%;background:${track.colour}`;
  const bar = element("div", { class: "bar", style }), lane = element("div", { class: "lane" }, bar);
  const name = `${track.label} ${track.id}`;
  const caption = element("div", { class: "caption", title: name },
    element("div", {}, name),
    element("div", { class: "note" }, clock(track.first)),
    element("div", { class: "note" }, `${(track.last - track.first).toFixed(1)} s`));
  const row = element("div", {
    id: `row-${place}`, class: "row", role: "option", style: `top:${place * ROW}px`,
    "aria-selected": track === view.chosen, "aria-posinset": place + 1, "aria-setsize": view.tracks.length,
  }, element("img", { src: track.thumbnail, alt: "" }), caption, lane);
  row.onclick = (event) => {
    const box = lane.getBoundingClientRect();
    const time = view.from + ((event.clientX - box.left) / box.width) * (view.to - view.from);
    choose(track, event.target === bar ? time : view.from);
  };
  return row;
}

function drawTimeline() {
  $("rows").style.height = `${view.tracks.length * ROW}px`;
  const first = Math.max(Math.floor(list.scrollTop / ROW) - 2, 0), count = Math.ceil(list.clientHeight / ROW) + 5;
  $("rows").replaceChildren(...view.tracks.slice(first, first + count).map((track, n) => rowOf(track, first + n)));
  list.setAttribute("aria-activedescendant", list.querySelector('[aria-selected="true"]')?.id ?? "");
  $("shown").textContent = `${view.tracks.length.toLocaleString("en")} of ${tracks.length.toLocaleString("en")}`;
  $("axis-from").textContent = clock(view.from);
  $("axis-to").textContent = clock(view.to);
  $("axis-to").style.marginRight = `${list.offsetWidth - list.clientWidth}px`;
  placePlayhead();
}

/** A thinned video may lack the frame on which a track begins, so there this goes a step further. */
function choose(track, time) {
  view.chosen = track;
  seek(Math.min(Math.max(time, track.first + (run.thinned ? run.step : 0)), track.last));
  drawTimeline();
  drawBoxes();
  drawSketch();
}

function setUpTimeline() {
  list.onscroll = drawTimeline;
  list.onkeydown = (event) => {
    const at = view.tracks.indexOf(view.chosen), page = Math.floor(list.clientHeight / ROW);
    const wanted = {
      ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + page, PageUp: at - page, Home: 0, End: Infinity, Enter: at,
    }[event.key];
    if (event.key === " ") $("play").click();
    else if (wanted === undefined || !view.tracks.length) return;
    else {
      const place = clamp(wanted, 0, view.tracks.length - 1);
      list.scrollTop = clamp(list.scrollTop, (place + 1) * ROW - list.clientHeight, place * ROW);
      choose(view.tracks[place], view.from);
    }
    event.preventDefault();
  };
}

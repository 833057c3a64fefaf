// Drawing lines and zones, and the options that count at them.
const board = $("board");
const shapes = structuredClone(run.shapes);
const HINTS = {
  line: "Click the line's two ends, or use the arrow keys (Shift for single pixels) and Enter.",
  zone: "Click the corners, or use the arrow keys (Shift for single pixels) and Enter. The first or last again closes it.",
  none: "To count at what you draw, give these options to tubelet replay or tubelet track.",
};
let draft = null; // the shape that is being drawn
let cursor = [Math.round(width / 2), Math.round(height / 2)];

/** One word for a shell. Double quotes work on Windows too, where they are enough. */
function quoted(word) {
  if (/^[\w.,=+-]+$/.test(word)) return word;
  return /^[\p{L}\p{N} _.,=+-]+$/u.test(word) ? `"${word}"` : `'${word.replaceAll("'", "'\\''")}'`;
}

function showOptions() {
  const words = shapes.map(({ kind, name, points }) => {
    const value = `${name.trim() && `${name.trim()}=`}${points.flat().join(",")}`;
    return `--${kind}${value.startsWith("-") ? "=" : " "}${quoted(value)}`;
  });
  if (words.length && run.point.name !== "bottom") words.push(`--point ${run.point.name}`);
  $("options").value = words.join(" ");
  $("copy").disabled = !words.length;
  $("copy").textContent = "Copy";
}

function drawSketch() {
  const canvas = surface($("sketch")), reach = 8 * canvas.unit;
  if (view.tracks.includes(view.chosen)) {
    for (const points of pathsOf(view.chosen)) outline(canvas, points, view.chosen.colour, 4);
  }
  for (const { name, points } of shapes) {
    outline(canvas, [...points, points[0]], "#fff");
    if (name) tag(canvas, name, ...points.reduce((a, b) => (b[1] < a[1] ? b : a)), "#fff");
  }
  if (draft) {
    const [x, y] = cursor;
    outline(canvas, [...draft.points, cursor], "#ffe14d");
    outline(canvas, [[x - reach, y], [x + reach, y], cursor, [x, y - reach], [x, y + reach]], "#ffe14d", 1);
  }
  $("cursor").textContent = draft ? cursor.join(", ") : "";
}

function showShapes() {
  $("shapes").replaceChildren(...shapes.map((shape, place) => {
    const name = element("input", { type: "text", value: shape.name, "aria-label": `Name of the ${shape.kind}` });
    const remove = element("button", { type: "button" }, "Remove");
    name.oninput = () => {
      shape.name = name.value;
      showOptions();
      drawSketch();
    };
    remove.onclick = () => {
      shapes.splice(place, 1);
      showShapes();
      $("add-line").focus();
    };
    return element("li", {}, element("span", { class: "note" }, shape.kind), name, remove);
  }));
  board.classList.toggle("drawing", Boolean(draft));
  $("hint").textContent = HINTS[draft?.kind ?? "none"];
  $("cancel").hidden = !draft;
  $("finish").hidden = !(draft?.points.length > 2);
  showOptions();
  drawSketch();
}

function endDraft(keep) {
  const { kind, points } = draft;
  let number = 1;
  while (shapes.some((shape) => shape.name === `${kind} ${number}`)) number++;
  if (keep) shapes.push({ kind, name: `${kind} ${number}`, points });
  draft = null;
  showShapes();
  $(`add-${kind}`).focus({ preventScroll: true });
}

/** reach: within how many pixels it is taken for an earlier point. */
function addPoint(reach) {
  const { kind, points } = draft;
  const repeats = [points[0], points.at(-1)].some((p) => p && Math.hypot(p[0] - cursor[0], p[1] - cursor[1]) <= reach);
  if (!repeats) points.push(cursor);
  if (kind === "line" ? points.length === 2 : repeats && points.length > 2) endDraft(true);
  else showShapes();
}

function moveCursor(x, y) {
  cursor = [clamp(Math.round(x), 0, width), clamp(Math.round(y), 0, height)];
  drawSketch();
}

function setUpShapes() {
  const follow = (event) => {
    const box = board.getBoundingClientRect();
    moveCursor(((event.clientX - box.left) / box.width) * width, ((event.clientY - box.top) / box.height) * height);
  };
  for (const kind of ["line", "zone"]) {
    $(`add-${kind}`).onclick = () => {
      draft = { kind, points: [] };
      showShapes();
      board.focus();
    };
  }
  board.onpointermove = (event) => draft && follow(event);
  board.onclick = (event) => {
    if (!draft) return;
    follow(event);
    addPoint((6 * width) / board.clientWidth);
  };
  board.onkeydown = (event) => {
    if (!draft) return;
    const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    const step = event.shiftKey ? 1 : Math.ceil(width / 50);
    if (move) moveCursor(cursor[0] + step * move[0], cursor[1] + step * move[1]);
    else if (event.key === "Enter" || event.key === " ") addPoint(0);
    else if (event.key === "Escape") endDraft(false);
    else return;
    event.preventDefault();
  };
  $("finish").onclick = () => endDraft(true);
  $("cancel").onclick = () => endDraft(false);
  $("copy").onclick = async () => {
    $("options").select();
    const copied = await navigator.clipboard?.writeText($("options").value).then(() => true, () => false);
    $("copy").textContent = copied ? "Copied" : "Press Ctrl+C";
  };
  showShapes();
}


const byId = (id) => document.getElementById(id);
const [drawing, details, svg] = [byId("drawing"), byId("details"), document.querySelector("svg")];
const prompt = details?.firstElementChild;

const operations = [...document.querySelectorAll(".chip")].map((chip) => {
  const ends = [byId(chip.dataset.from), byId(chip.dataset.to)];
  const line = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
  line.classList.toggle("breaking", chip.classList.contains("breaking"));
  const tables = ends.flatMap((end) => end?.closest(".card").dataset.table.toLowerCase() ?? []);
  return { chip, ends, line, tables };
});
const shown = () => operations.filter(({ chip }) => !chip.hidden);
let selected;

// All positions are read before any line is written, so that the page is laid out once.
function draw() {
  const origin = drawing.getBoundingClientRect();
  const point = (element, side) => {
    const box = element.getBoundingClientRect();
    return [box[side] - origin.left, box.top + box.height / 2 - origin.top];
  };
  const curve = (left, right) => {
    const [[x0, y0], [x1, y1]] = [point(left, "right"), point(right, "left")];
    const bend = Math.min((x1 - x0) / 2, origin.width * 0.035);
    const [x, y] = left.matches(".chip") ? [x1 - 2 * bend, y0] : [x0 + 2 * bend, y1];
    return left.matches(".chip")
      ? `M${x0} ${y0}H${x}C${x + bend} ${y} ${x + bend} ${y1} ${x1} ${y1}`
      : `M${x0} ${y0}C${x0 + bend} ${y0} ${x0 + bend} ${y} ${x} ${y}H${x1}`;
  };
  const paths = operations.map(({ chip, ends: [from, to] }) =>
    chip.hidden ? "" : (from ? curve(from, chip) : "") + (to ? curve(chip, to) : ""));
  operations.forEach(({ line }, index) => line.setAttribute("d", paths[index]));
}

function select(operation) {
  for (const [each, isOn] of [[selected, false], [operation, true]]) {
    each?.chip.setAttribute("aria-pressed", isOn);
    [each?.line, ...(each?.ends ?? [])].forEach((element) => element?.classList.toggle("selected", isOn));
  }
  selected = operation;
  const view = operation?.ends[0]?.closest("section").querySelector(".view");
  const parts = [operation?.chip.querySelector("template"), view].flatMap((part) => part?.content.cloneNode(true) ?? []);
  details.replaceChildren(...(operation ? parts : [prompt]));
}

function filter() {
  const [table, kind, breaking] = [byId("table").value.trim().toLowerCase(), byId("kind").value, byId("breaking").checked];
  for (const { chip, tables } of operations) {
    chip.hidden = !tables.some((name) => name.includes(table))
      || (kind !== "" && chip.dataset.kind !== kind)
      || (breaking && !chip.classList.contains("breaking"));
  }
  const needed = new Set(shown().flatMap(({ ends }) => ends.flatMap((end) => [end, end?.closest("section")])));
  document.querySelectorAll("section, .card p").forEach((element) => { element.hidden = !needed.has(element); });
  const count = shown().length;
  byId("count").value = count < operations.length ? `${count} of ${operations.length}` : "";
  if (selected?.chip.hidden) select();
  draw();
}

function onKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Escape") {
    select();
  } else if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    byId("table").focus();
  } else if (step && !event.target.matches("select, aside")) {
    event.preventDefault();
    const list = shown();
    const next = list[list.findIndex(({ chip }) => chip === event.target) + step];
    next?.chip.focus();
    next?.chip.click();
  }
}

byId("theme").onclick = () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
};
if (operations.length > 0) {
  operations.forEach((operation) => { operation.chip.onclick = () => select(operation); });
  Object.assign(document.forms[0], { oninput: filter, onsubmit: (event) => event.preventDefault() });
  document.onkeydown = onKey;
  new ResizeObserver(draw).observe(drawing);
}

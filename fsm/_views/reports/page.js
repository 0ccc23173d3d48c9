"use strict";
// Users' text reaches the page only through textContent.

const PACE = 450; // milliseconds a transition, when playing
const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);
const moves = run.moves.map(([event, seconds, row, source, target, rule, attempt, failure]) => (
  { event, seconds, row, source, target, rule, attempt, failure }
));
const rows = [...document.querySelectorAll(".row")];
const slider = byId("position");
const firstMoves = new Map(); // by row
moves.forEach(({ row }, index) => firstMoves.has(row) || firstMoves.set(row, index));

let position = 0;
let playing = null;

function show(wanted) {
  position = Math.max(0, Math.min(wanted, moves.length - 1));
  slider.value = position;
  byId("back").disabled = position === 0;
  byId("forward").disabled = position === moves.length - 1;
  const move = moves[position];
  describe(move);
  mark(move);
}

function describe(move) {
  const name = rows[move.row].querySelector(".name").textContent;
  const time = new Date((run.started + move.seconds) * 1000).toISOString();
  const attempt = move.attempt ? `, attempt ${move.attempt}` : "";
  byId("move").textContent = `${name}${attempt}: ${move.source} → ${move.target}`;
  byId("rule").textContent = move.rule;
  byId("reason").textContent = run.rules[move.rule];
  byId("failure").textContent = move.failure;
  byId("failure").hidden = !move.failure;
  byId("when").textContent = `${position + 1} of ${moves.length} · event ${move.event} · ${time}`;
}

function mark(move) {
  rows.forEach((row, index) => {
    row.classList.toggle("current", index === move.row);
    row.classList.toggle("ahead", !(firstMoves.get(index) <= position));
  });
  const row = rows[move.row];
  for (const box of document.querySelectorAll(".box")) box.classList.toggle("lit", box.hash === `#${row.id}`);
  row.style.setProperty("--now-time", move.seconds / (run.seconds || 1));
  row.style.setProperty("--now-event", (move.event - 1) / Math.max(run.events - 1, 1));
  // On a narrow screen, that would move the controls out of sight.
  const isBeside = getComputedStyle(byId("replay")).position === "sticky";
  if (byId("stepping").open && isBeside) row.firstElementChild.scrollIntoView({ block: "nearest" });
}

function drawEdges() {
  const { left, top, width } = byId("diagram").getBoundingClientRect();
  for (const edge of document.querySelectorAll(".edge")) {
    const [from, to] = [edge.dataset.from, edge.dataset.to].map((id) => byId(id).getBoundingClientRect());
    const at = (box, x, y) => `${box.left + box.width * x - left} ${box.top + box.height * y - top}`;
    const aside = (box) => `${width} ${box.top + box.height / 2 - top}`;
    const bend = (box) => `${box.left + box.width / 2 - left} ${to.top - 16 - top}`;
    edge.setAttribute("d", edge.classList.contains("back")
      ? `M${at(from, 1, 0.5)}C${aside(from)} ${aside(to)} ${at(to, 1, 0.5)}`
      : `M${at(from, 0.5, 1)}C${bend(from)} ${bend(to)} ${at(to, 0.5, 0)}`);
  }
}

function pause() {
  clearInterval(playing);
  playing = null;
  byId("play").textContent = "Play";
}

function play() {
  if (position === moves.length - 1) show(0);
  byId("play").textContent = "Pause";
  playing = setInterval(() => (position < moves.length - 1 ? show(position + 1) : pause()), PACE);
}

function jump(index) {
  pause();
  show(index);
}

function nextFailure() {
  const later = moves.findIndex((move, index) => move.failure && index > position);
  return later < 0 ? moves.findIndex((move) => move.failure) : later;
}

function filter() {
  const words = byId("search").value.toLowerCase();
  for (const row of rows) {
    const dull = byId("eventful").checked && !row.classList.contains("eventful");
    row.hidden = dull || (words !== "" && !row.textContent.toLowerCase().includes(words));
  }
  byId("shown").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}

slider.max = moves.length - 1;
slider.oninput = () => jump(Number(slider.value));
byId("back").onclick = () => jump(position - 1);
byId("forward").onclick = () => jump(position + 1);
byId("play").onclick = () => (playing ? pause() : play());
byId("next-failure").onclick = () => jump(nextFailure());
byId("next-failure").disabled = nextFailure() < 0;
byId("search").oninput = byId("eventful").onchange = filter;
byId("by-event").onchange = ({ target }) => byId("timeline").classList.toggle("by-event", target.checked);
byId("stepping").ontoggle = ({ target }) => document.body.classList.toggle("stepping", target.open);
byId("diagram").onclick = ({ target }) => {
  const row = byId(target.closest(".box")?.hash.slice(1));
  if (row) Object.assign(row, { open: true, hidden: false });
};
document.addEventListener("keydown", ({ key, target, altKey, metaKey }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const taken = altKey || metaKey || target.matches("#search, #position");
  if (step && !taken && byId("stepping").open) jump(position + step);
});

filter();
if (moves.length) show(moves.length - 1);
byId("stepping").hidden = !moves.length;
new ResizeObserver(drawEdges).observe(byId("diagram"));

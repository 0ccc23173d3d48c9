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

function show(wanted, { scroll = true } = {}) {
  position = Math.max(0, Math.min(wanted, moves.length - 1));
  slider.value = position;
  byId("back").disabled = position === 0;
  byId("forward").disabled = position === moves.length - 1;
  const move = moves[position];
  describe(move);
  lightMachine(move);
  markTimeline(move, scroll);
}

function describe(move) {
  const name = rows[move.row]?.querySelector(".name").textContent ?? "A removed step";
  const time = new Date((run.started + move.seconds) * 1000).toISOString();
  const attempt = move.attempt ? `, attempt ${move.attempt}` : "";
  byId("move").textContent = `${name}${attempt}: ${move.source} → ${move.target}`;
  byId("rule").textContent = move.rule;
  byId("reason").textContent = run.rules[move.rule];
  byId("failure").textContent = move.failure;
  byId("failure").hidden = !move.failure;
  byId("when").textContent = `${position + 1} of ${moves.length} · event ${move.event} · ${time}`;
}

// Lights this move, and shades the way that its stage or task has come.
function lightMachine(move) {
  for (const part of document.querySelectorAll("#machine .lit, #machine .taken")) {
    part.classList.remove("lit", "taken");
  }
  const edge = ({ source, target }) => byId(`${source}-${target}`);
  for (const earlier of moves.slice(firstMoves.get(move.row), position)) {
    if (earlier.row === move.row) edge(earlier)?.classList.add("taken");
  }
  edge(move)?.classList.add("lit");
  byId(move.target).classList.add("lit");
}

function markTimeline(move, scroll) {
  const atEnd = position === moves.length - 1;
  rows.forEach((row, index) => {
    row.classList.toggle("current", index === move.row);
    row.classList.toggle("ahead", !atEnd && !(firstMoves.get(index) <= position));
  });
  const row = rows[move.row];
  if (!row) return;
  row.style.setProperty("--now-time", move.seconds / (run.seconds || 1));
  row.style.setProperty("--now-event", (move.event - 1) / Math.max(run.events - 1, 1));
  if (scroll && !row.hidden) bringIntoView(row);
}

// Scrolls the list alone: scrollIntoView would move the page from under the controls.
function bringIntoView(row) {
  const list = byId("rows");
  const offset = row.offsetTop - list.scrollTop;
  if (offset < 0 || offset > list.clientHeight - 40) {
    list.scrollTop = row.offsetTop - list.clientHeight / 3;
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

// The event's failure if it has one, else its last move.
function moveOf(event) {
  const failed = moves.findIndex((move) => move.event === event && move.failure);
  return failed < 0 ? moves.findLastIndex((move) => move.event <= event) : failed;
}

function startOf(row, attempt) {
  return moves.findIndex((move) => move.row === row && move.attempt === attempt);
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
document.addEventListener("click", ({ target }) => {
  const { event, attempt } = target.dataset;
  if (event) jump(moveOf(Number(event)));
  if (attempt) jump(startOf(rows.indexOf(target.closest(".row")), Number(attempt)));
});
document.addEventListener("keydown", ({ key, target, altKey, metaKey }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const taken = altKey || metaKey || target.matches("#search, #position");
  if (step && !taken) jump(position + step);
});

filter();
show(moves.length - 1, { scroll: byId("escalation") !== null });

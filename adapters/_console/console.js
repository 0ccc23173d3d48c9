"use strict";
// Every form works without this script. It keeps pages live, and saves a little typing.

const EVERY = 2000; // milliseconds between looks, and more if the server is slow
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

async function look() {
  const began = performance.now();
  if (!document.hidden) {
    const response = await fetch(document.body.dataset.poll).catch(() => null);
    const text = response?.ok && await response.text().catch(() => null);
    byId("offline").hidden = Boolean(text);
    if (text) await update(new DOMParser().parseFromString(text, "text/html"));
  }
  setTimeout(look, Math.max(EVERY, 4 * (performance.now() - began)));
}

async function update(fresh) {
  document.title = fresh.title;
  const wasAtEnd = innerHeight + scrollY > document.documentElement.scrollHeight - 40;
  for (const part of all("[data-live]")) {
    const next = fresh.getElementById(part.id);
    for (const details of all("details[id]", part)) fresh.getElementById(details.id)?.toggleAttribute("open", details.open);
    const isSelected = !getSelection().isCollapsed && getSelection().containsNode(part, true);
    if (next.isEqualNode(part) || isSelected) continue;
    const focused = part.contains(document.activeElement) && document.activeElement.href;
    part.replaceWith(next);
    all("a", next).find((link) => link.href === focused)?.focus({ preventScroll: true });
  }
  if (wasAtEnd) followTheEnd();
  const [report, next] = [byId("report"), fresh.getElementById("report")];
  if (report && report.dataset.seen !== next.dataset.seen) await swap(report, next);
}

function followTheEnd() {
  if (document.querySelector("[data-follows]")) scrollTo(scrollX, document.documentElement.scrollHeight);
}

// Loads the new report out of sight, and gives it the reader's place in the old one.
async function swap(old, next) {
  const before = old.contentDocument;
  const slider = before.getElementById("position");
  if (slider && slider.value !== slider.max) return; // they are stepping through the replay
  next.className = "loading";
  await new Promise((loaded) => { next.onload = loaded; old.after(next); });
  const after = next.contentDocument;
  const nameOf = (details) => (details.querySelector(".name") ?? details.firstElementChild).textContent;
  const open = new Set(all("details[open]", before).map(nameOf));
  for (const details of all("details", after)) details.open = open.has(nameOf(details));
  for (const input of all(".tools input", before)) {
    const twin = after.getElementById(input.id);
    if (!twin || (input.value === input.defaultValue && input.checked === input.defaultChecked)) continue;
    Object.assign(twin, { value: input.value, checked: input.checked });
    for (const type of ["input", "change"]) twin.dispatchEvent(new Event(type));
  }
  const tops = all("html, .scrolls", before).map((part) => part.scrollTop);
  const focused = document.activeElement === old && before.activeElement;
  old.remove();
  next.className = "";
  all("html, .scrolls", after).forEach((part, index) => { part.scrollTop = tops[index] ?? 0; });
  if (focused) (after.getElementById(focused.id) ?? next.contentWindow).focus({ preventScroll: true });
}

for (const input of all('input[name="by"]:not([type])')) {
  input.value = localStorage.getItem("fsm.by") ?? input.value;
  input.onchange = () => localStorage.setItem("fsm.by", input.value);
}
// What is typed outlasts a reload and a restart of the console. It is kept in this tab alone.
for (const box of all("form[method=post] textarea")) {
  const field = (name) => box.form.querySelector(`[name=${name}]`)?.value;
  const about = field("id") ? [field("id"), field("stop") ?? field("seen"), field("part")] : field("run");
  const key = JSON.stringify([box.form.getAttribute("action"), about, box.name]);
  box.value = sessionStorage.getItem(key) ?? box.value;
  box.addEventListener("input", () => sessionStorage.setItem(key, box.value));
}
// A form that is sent to a console that has stopped would be lost with its page.
for (const form of all("form:has(.unsent)")) {
  let isAlive = false;
  form.addEventListener("submit", async (event) => {
    if (isAlive) return;
    event.preventDefault();
    isAlive = await fetch("alive").then((reply) => reply.ok, () => false);
    form.querySelector(".unsent").hidden = isAlive;
    if (isAlive) form.requestSubmit();
    isAlive = false;
  });
}
followTheEnd();
byId("every")?.addEventListener("change", ({ target }) => {
  for (const box of all('[name="run"]')) box.checked = target.checked;
});
byId("back")?.addEventListener("click", (event) => {
  if (history.length < 2) return;
  event.preventDefault(); // the form that was left still has what was typed
  history.back();
});
if (document.body.dataset.poll) setTimeout(look, EVERY);

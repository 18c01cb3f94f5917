"use strict";
// Whatever came from the run is only ever given to the page as a text node.

const run = JSON.parse(document.getElementById("run").textContent);
const $ = (selector) => document.querySelector(selector);
// Mildest first: where hosts share a pixel, the worst is drawn last.
const STATUSES = ["skipped", "ok", "changed", "ignored", "unreachable", "failed"];
const isBad = (status) => status === "failed" || status === "unreachable";
const state = { view: "grid", search: "", hosts: "", eventful: "" };
let columns = [];

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.map((child) => (typeof child === "string" ? visible(child) : child)));
  return element;
}

function visible(text) {
  const escape = (code) => "\\u" + code.charCodeAt(0).toString(16).padStart(4, "0");
  return text.replace(/\r\n/g, "\n").replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, escape);
}

function unpack(text) {
  const numbers = new Uint32Array(run.names.length);
  let at = 0;
  for (const piece of text.split(",")) {
    const [number, count = 1] = piece.split("*").map(Number);
    numbers.fill(number, at, (at += count));
  }
  return numbers;
}

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const resultOf = (task, host) => task.results[task.cells[host] - 1];
const has = (text) => (text || "").toLowerCase().includes(state.search.toLowerCase());

// The task's results that the search and the choice of hosts leave.
function resultsOf(task) {
  const isNamed = has(task.name) || has(task.action) || has(task.place);
  const chosen = state.hosts && new Set(columns.map((host) => resultOf(task, host)));
  return task.results.filter((result) => (!chosen || chosen.has(result))
    && (isNamed || has(result.failure) || has(result.diff) || has(result.hosts)));
}

function tally(task) {
  const counts = {};
  for (const host of columns) {
    const status = resultOf(task, host)?.status;
    if (status) counts[status] = (counts[status] || 0) + 1;
  }
  return counts;
}

function diffText(text) {
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  return make("pre", "", ...text.trimEnd().split("\n").slice(0, 5000).map((line) => make("span", kinds[line[0]] || "", line + "\n")));
}

function resultText(result) {
  const parts = [make("p", `key ${result.status}`, make("code", "", result.hosts), ` ${result.status} (${result.count})`)];
  if (result.failure) parts.push(make("pre", "", result.failure.trimEnd()));
  if (result.diff) parts.push(diffText(result.diff));
  return parts;
}

function card(task, results) {
  const title = make("h3", "", task.name, make("span", "faint", ` \u00b7 ${task.action} \u00b7 ${task.place}`));
  return paged(make("section", "card", title), results, 20, resultText);
}

function opened(task) {
  const worstFirst = [...resultsOf(task)].sort((a, b) => STATUSES.indexOf(b.status) - STATUSES.indexOf(a.status));
  const slowest = columns.filter((host) => task.took[host]).sort((a, b) => task.took[b] - task.took[a]).slice(0, 5);
  const times = slowest.map((host) => `${run.names[host]} ${duration(task.took[host] / 1000)}`);
  const element = card(task, worstFirst);
  if (times.length) element.append(make("p", "faint", `Slowest: ${times.join(", ")}`));
  return element;
}

// Long lists are built a part at a time, on request.
function paged(parent, items, size, build, from = 0) {
  const elements = items.slice(from, from + size).flatMap((item, at) => build(item, items[from + at - 1]));
  if (from + size < items.length) {
    const more = make("button", "", `Show more (${items.length - from - size} left)`);
    more.onclick = () => more.replaceWith(paged(make("div", ""), items, size, build, from + size));
    elements.push(more);
  }
  parent.append(...elements);
  return parent;
}

function rows(tasks, labels, middle, last) {
  const axis = make("div", "row axis", make("span", "", `${counted(tasks.length, "task")}; click one for more`), make("div", "", ...labels.map((label) => make("span", "", label))));
  return paged(make("div", "", axis), tasks, 1000, (task, before) => {
    const name = make("span", "", task.name);
    name.title = task.name;
    const row = make("details", "", make("summary", "row", name, middle(task), last(task)));
    row.addEventListener("toggle", () => row.append(opened(task)), { once: true });
    return before?.play === task.play ? [row] : [make("h2", "", make("span", "faint", "Play "), task.play), row];
  });
}

function paint(canvas) {
  const width = (canvas.width = Math.round(canvas.clientWidth * devicePixelRatio));
  canvas.height = 1;
  const pen = canvas.getContext("2d"), step = width / columns.length, style = getComputedStyle(canvas);
  for (const status of STATUSES.filter((status) => canvas.task.results.some((result) => result.status === status))) {
    pen.fillStyle = style.getPropertyValue(`--${status}`);
    columns.forEach((host, at) => {
      if (resultOf(canvas.task, host)?.status !== status) return;
      const left = Math.floor(at * step), span = Math.floor((at + 1) * step) - left - (step >= 6 ? 1 : 0);
      const wide = Math.max(span, status === "ok" || status === "skipped" ? 1 : isBad(status) ? 4 : 2);
      pen.fillRect(Math.min(left, width - wide), 0, wide, 1);
    });
  }
}

// Only the strips in sight are painted.
const painter = new IntersectionObserver((entries) => {
  for (const entry of entries.filter((entry) => entry.isIntersecting)) {
    painter.unobserve(entry.target);
    paint(entry.target);
  }
}, { rootMargin: "400px" });

// Of the hosts under the pointer, the one that fared worst.
function hostAt(canvas, event) {
  const step = canvas.clientWidth / columns.length, slack = step < 4 ? 2 : 0;
  const near = columns.slice(Math.max(0, Math.floor((event.offsetX - slack) / step)), Math.floor((event.offsetX + slack) / step) + 1);
  const rank = (host) => STATUSES.indexOf(resultOf(canvas.task, host)?.status);
  return near.sort((a, b) => rank(b) - rank(a))[0];
}

function strip(task) {
  const canvas = Object.assign(make("canvas", ""), { task }), tip = $("#tip");
  canvas.onmouseleave = () => (tip.hidden = true);
  canvas.onmousemove = (event) => {
    const host = hostAt(canvas, event), result = resultOf(task, host);
    tip.hidden = host === undefined;
    tip.textContent = `${run.names[host]}: ${result ? `${result.status}, ${duration(task.took[host] / 1000)}` : "not run"}`;
    Object.assign(tip.style, { left: `${event.clientX + 12}px`, top: `${event.clientY + 14}px` });
  };
  painter.observe(canvas);
  return canvas;
}

function grid(tasks) {
  const marks = columns.length <= 8 ? columns : [0, 1, 2, 3, 4].map((quarter) => columns[Math.round((quarter * (columns.length - 1)) / 4)]);
  const element = rows(tasks, marks.map((host) => run.names[host]), strip, (task) => {
    const counts = tally(task), worst = STATUSES.filter((status) => counts[status]).reverse().slice(0, 2);
    return make("span", isBad(worst[0]) ? "alarm" : "faint", worst.map((status) => `${counts[status]} ${status}`).join(", "));
  });
  if (columns.length <= 8) element.querySelector(".axis div").style.justifyContent = "space-around";
  return element;
}

function timeline(tasks) {
  const whole = run.tasks.reduce((latest, task) => Math.max(latest, task.ended), 0.001);
  const lane = (task) => {
    const bar = make("i", task.results.some((result) => isBad(result.status)) ? "failed" : "");
    Object.assign(bar.style, { left: `${(99.7 * task.began) / whole}%`, width: `${(99.7 * (task.ended - task.began)) / whole}%` });
    return make("div", "lane", bar);
  };
  return rows(tasks, [0, 1, 2, 3, 4].map((quarter) => duration((whole * quarter) / 4)), lane, (task) => {
    const times = columns.filter((host) => task.cells[host]).sort((a, b) => task.took[a] - task.took[b]);
    const slowest = times.at(-1), isLate = task.took[slowest] > 500 + 3 * task.took[times[times.length >> 1]];
    return make("span", "faint", duration(task.ended - task.began) + (isLate ? `, held by ${run.names[slowest]}` : ""));
  });
}

function cards(found) {
  return paged(make("div", ""), found, 50, ([task, results]) => card(task, results));
}

function headlines([task, results]) {
  return results.filter((result) => isBad(result.status)).map((result) => {
    const cause = make("span", "faint", (result.failure || "").trimEnd().split("\n").pop());
    const line = make("p", `headline key ${result.status}`, make("code", "", result.hosts), ` in ${task.name}: `, cause);
    line.onclick = () => change({ view: "failures" });
    return line;
  });
}

function inFlight({ task, hosts }) {
  return make("section", "card", make("h3", "", task), make("p", "key running", make("code", "", hosts), " in flight, with no result"));
}

function show() {
  const wanted = state.hosts.toLowerCase().split(/[\s,]+/).filter(Boolean);
  columns = [...run.names.keys()].filter((host) => !wanted.length || wanted.some((part) => run.names[host].toLowerCase().includes(part)));
  const all = run.tasks.map((task) => [task, resultsOf(task)]);
  const only = (keep) => all.map(([task, results]) => [task, results.filter(keep)]).filter(([, results]) => results.length);
  const tasks = only((result) => !state.eventful || STATUSES.indexOf(result.status) > 1).map(([task]) => task);
  const [failures, diffs] = [only((result) => isBad(result.status) || result.status === "ignored"), only((result) => result.diff)];
  const views = {
    grid: ["Grid", tasks, grid, "No task matches."],
    timeline: ["Timeline", tasks, timeline, "No task matches."],
    failures: [`Failures (${failures.length})`, failures, cards, "No failures."],
    diffs: [`Diffs (${diffs.length})`, diffs, cards, "No diffs. Only a run with --diff keeps them."],
  };
  if (!Object.hasOwn(views, state.view)) state.view = "grid";
  $("#tabs").replaceChildren(...Object.entries(views).map(([view, [title]]) => {
    const tab = Object.assign(make("button", "", title), { role: "tab", ariaSelected: view === state.view });
    tab.onclick = () => change({ view });
    return tab;
  }));
  const [, items, build, otherwise] = views[state.view];
  painter.disconnect();
  const lead = state.view === "grid" ? failures.flatMap(headlines).slice(0, 4) : [];
  $("main").replaceChildren(...run.in_flight.map(inFlight), ...lead, items.length ? build(items) : make("h2", "faint", otherwise));
}

// The address holds what is shown, so that it can be passed on.
function change(choices) {
  Object.assign(state, choices);
  history.replaceState(null, "", `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`);
  show();
}

function head() {
  const title = run.playbooks.map((path) => path.split("/").pop()).join(", ") + (run.check ? " (check)" : "");
  document.title = `${title}: ${run.state}`;
  $("h1").append(title, make("span", `state key ${run.state}`, run.state));
  const facts = [new Date(run.started).toLocaleString(), duration(run.seconds), counted(run.names.length, "host"), `run ${run.id}`];
  const tags = run.tags.filter((tag) => tag !== "all").join(",");
  const more = { resumes: run.resumes, by: run.user, revision: run.revision?.slice(0, 12), limit: run.limit, tags };
  $("#facts").textContent = facts.concat(Object.entries(more).filter(([, it]) => it).map((it) => it.join(" "))).join(" \u00b7 ");
  const results = run.tasks.flatMap((task) => task.results);
  for (const status of [...STATUSES].reverse()) {
    const count = results.reduce((sum, result) => sum + (result.status === status ? result.count : 0), 0);
    if (count) $("#totals").append(make("span", `key ${status}`, `${count.toLocaleString("en")} ${status}`));
  }
}

for (const task of run.tasks) Object.assign(task, { cells: unpack(task.cells), took: unpack(task.took) });
Object.assign(state, Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
for (const id of ["search", "hosts"]) {
  Object.assign($(`#${id}`), { value: state[id], oninput: (event) => change({ [id]: event.target.value }) });
}
Object.assign($("#eventful"), { checked: !!state.eventful, onchange: (event) => change({ eventful: event.target.checked ? "1" : "" }) });
addEventListener("resize", () => document.querySelectorAll("canvas").forEach((canvas) => painter.observe(canvas)));
head();
show();

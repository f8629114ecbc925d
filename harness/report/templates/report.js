"use strict";
// Recorded text only ever reaches the page as a text node.
const $ = (selector) => document.querySelector(selector);
const dialog = $("dialog");

// The data is JSON Lines. A line is parsed only when it is opened, so that a large report opens at once.
const split = {};
const lines = (name) => (split[name] ??= $(`#${name}`).textContent.split("\n"));
const read = (name, number) => JSON.parse(lines(name)[number]);

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function pastRun(number) {
  const [run, marks, verdict] = read("shared", number);
  const signs = (letters) => letters.replace(/p/gi, "✓").replace(/f/gi, "✗");
  const [, trials, reruns] = marks.match(/^([PF]*)(.*)$/);
  const status = !/f/i.test(marks) ? "pass" : /p/i.test(marks) ? "mixed" : "fail";
  const item = element("li", status, signs(trials), reruns && ` (${signs(reruns)})`);
  item.title = `${run}: ${verdict}`;
  return item;
}

function entry([kind, at, title, text, images]) {
  if (kind === "setup") {
    // Many cells share one system prompt, so the entry holds only the text's number.
    const heading = element("summary", "", element("b", "", title));
    return element("details", "entry setup", heading, element("pre", "", read("shared", text)));
  }
  const pictures = images.map((src) =>
    src
      ? Object.assign(new Image(), { src, alt: "The screenshot that the tool returned" })
      : element("p", "muted", "A screenshot is not shown: it is missing, not a picture, or too much for this page."),
  );
  const heading = [element("b", "", title), element("small", "", at === null ? "" : ` ${at}s`)];
  return element("div", `entry ${kind}`, ...heading, element("pre", "", text), ...pictures);
}

function cellDetails({ id, status, reason = "", refusals = [], figures = "", unstarted, transcript, absent }) {
  const entries = absent === undefined ? read("transcripts", transcript) : read("shared", absent);
  const commands = unstarted ? [] : ["repro", "show"].map((verb) => `conch-eval ${verb} ${id} ${dialog.dataset.flags}`);
  return element(
    "section",
    "",
    element("p", "", element("b", `status ${status}`, status), reason && `: ${reason}`),
    ...refusals.map((text) => element("p", "status refusal", text)),
    element("p", "muted", figures),
    ...commands.map((text) => element("code", "", text)),
    element("h3", "", "Transcript"),
    ...(Array.isArray(entries) ? entries.map(entry) : [element("p", "muted", entries)]),
  );
}

function openDialog(title) {
  $("#title").textContent = title;
  dialog.showModal();
  dialog.scrollTop = 0;
}

function showResult(number, cellId) {
  const { title, rate, history, cells } = read("results", number);
  $("#overview").replaceChildren(
    element("p", "", `Pass rate in this run, with its 95% interval: ${rate}`),
    element("p", "muted", history.length ? "History, oldest first, with reruns in brackets:" : "No history yet."),
    element("ol", "history", ...history.map(pastRun)),
  );
  const buttons = cells.map((cell) => {
    const button = element("button", `status ${cell.status}`, `${cell.name}: ${cell.status}`);
    button.addEventListener("click", () => {
      for (const other of buttons) other.setAttribute("aria-pressed", other === button);
      $("#cells").replaceChildren(cellDetails(cell));
    });
    return button;
  });
  $("#trials").replaceChildren(...buttons);
  const wanted = cells.findIndex((cell) => (cellId ? cell.id === cellId : cell.status !== "pass"));
  buttons[Math.max(wanted, 0)].click();
  openDialog(title);
}

function showSideBySide(task, cellIds) {
  const sides = cellIds.map((id) => {
    const result = JSON.parse(lines("results").find((line) => line.includes(`{"id":"${id}",`)));
    const cell = result.cells.find((cell) => cell.id === id);
    const side = cellDetails(cell);
    side.prepend(element("h3", "", `${result.title}, ${cell.name.toLowerCase()}`));
    return side;
  });
  $("#overview").replaceChildren();
  $("#trials").replaceChildren();
  $("#cells").replaceChildren(...sides);
  openDialog(`${task}, side by side`);
}

document.addEventListener("click", ({ target }) => {
  const result = target.closest("[data-result]");
  if (result) showResult(result.dataset.result, result.dataset.cell);
  const flipped = target.closest("[data-base]");
  if (flipped) showSideBySide(flipped.textContent, [flipped.dataset.base, flipped.dataset.variant]);
});
$("#close").addEventListener("click", () => dialog.close());

// The matrix is one stop for the Tab key, however large it is.
let tabStop;
function setTabStop(button) {
  if (tabStop) tabStop.tabIndex = -1;
  tabStop = button;
  if (button) button.tabIndex = 0;
}

// These two fold and mark a text as `grid.py` does for the viewer.
function folded(text) {
  if (text.length <= 280 && text.split("\n").length <= 6) return null;
  const lines = text.replace(/\n\s*/g, "\n");
  const start = lines.slice(0, 130).split("\n").slice(0, 3).join("\n");
  const end = lines.slice(start.length).slice(-80).split("\n").slice(-2).join("\n");
  if ((start + end).length >= lines.length) return lines;
  return `${start.replace(/(?<=\S) \S{0,20}$/, "")} … ${end.replace(/^\S{0,20}\s(?=\S)/, "")}`;
}

function said(text, kind, words) {
  const wanted = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|");
  const pieces = wanted ? text.split(new RegExp(`(${wanted})`, "i")) : [text];
  const short = pieces.length === 1 && folded(text);
  if (!short) return element("div", `said ${kind}`, ...pieces.map((piece, n) => (n % 2 ? element("mark", "", piece) : piece)));
  const summary = Object.assign(element("summary", "", element("span", "", short)), { tabIndex: -1 });
  return element("details", `said ${kind}`, summary, text);
}

// The trials of a place in the grid, with their text. They are parsed when they are first shown or searched.
const trials = new Map();
const questions = [];
function trialsIn(place) {
  if (!trials.has(place)) {
    const number = place.firstElementChild?.dataset.result;
    const cells = number ? read("results", number).cells.filter((cell) => !cell.rerun) : [];
    const name = place.parentElement.cells[0].textContent;
    for (const cell of cells) {
      cell.question = cell.question === undefined ? "" : (questions[cell.question] ??= read("shared", cell.question));
      cell.searched = [name, cell.question, cell.answer, cell.reason].join(" ").toLowerCase();
    }
    trials.set(place, cells);
  }
  return trials.get(place);
}

const matching = (place, words) => trialsIn(place).filter((cell) => words.every((word) => cell.searched.includes(word)));

// Only the rows that are shown hold text. Each place shows a trial that matches the search, and a miss before a pass.
function fill(row, words) {
  const [heading, ...places] = row.cells;
  for (const old of row.querySelectorAll(".said:not(.muted)")) old.remove();
  let question = "";
  for (const place of places.filter((place) => !place.hidden && trialsIn(place).length)) {
    const found = matching(place, words);
    const cells = found.length ? found : trialsIn(place);
    const cell = cells.find((cell) => cell.status !== "pass") ?? cells[0];
    question ||= cell.question;
    const texts = (cell.missed ?? [cell.reason]).map((reason) => ["missed", reason]);
    texts.push(["other", cell.question !== question && cell.question], ["", cell.answer]);
    place.append(...texts.filter(([, text]) => text).map(([kind, text]) => said(text, kind, words)));
    place.firstElementChild.dataset.cell = cell.id;
    place.dataset.column = $("#matrix").rows[0].cells[place.cellIndex].firstChild.textContent;
  }
  if (question) heading.append(said(question, "", words));
}

let pages = 1;
function filter(firstNew = 0) {
  const words = $("#task").value.toLowerCase().split(/\s+/).filter(Boolean);
  const column = Number($("#model").value);
  const wanted = $("#show").value;
  const [head, ...rows] = $("#matrix").rows;
  const room = pages * $("#matrix").dataset.rows;
  const fits = (place) => !place.hidden && (!wanted || place.matches(wanted)) && (!words.length || matching(place, words).length);
  let found = 0;
  for (const row of [head, ...rows]) {
    const [, ...places] = row.cells;
    places.forEach((place, index) => (place.hidden = column > 0 && column !== index + 1));
    row.hidden = row !== head && !(places.some(fits) && ++found <= room);
    if (row !== head && !row.hidden && found > firstNew) fill(row, words);
  }
  $("#count").textContent = `${found} of ${rows.length} tasks${found > room ? `, the first ${room} shown` : ""}`;
  $("#more").hidden = found <= room;
  setTabStop($("#matrix tr:not([hidden]) td:not([hidden]) button"));
}

function move(event) {
  const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  const from = event.target.closest("td");
  if (!step || !from) return;
  event.preventDefault();
  const { rows } = $("#matrix");
  for (let y = from.parentElement.rowIndex, x = from.cellIndex; ; ) {
    const to = rows[(y += step[0])]?.cells[(x += step[1])];
    if (!to) return;
    const button = to.querySelector("button");
    if (button && !to.closest("[hidden]")) return button.focus();
  }
}

if ($("#matrix")) {
  for (const button of document.querySelectorAll("#matrix button")) button.tabIndex = -1;
  $("#filters").addEventListener("input", () => filter());
  $("#more").addEventListener("click", () => filter(pages++ * $("#matrix").dataset.rows));
  $("#matrix").addEventListener("keydown", move);
  $("#matrix").addEventListener("focusin", ({ target }) => setTabStop(target));
  filter();
}

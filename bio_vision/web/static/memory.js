// The memory view: the stored examples by class, and their correction.

import { connection } from "./connection.js";
import { bindSwitch, createElement, formatCount, getElement, openDialog, renderOnChange, reportOutcome } from "./dom.js";
import { teachText } from "./teaching.js";

const FIRST_PAGE_SIZE = 23;
const PAGE_SIZE = 96;
const MAX_CROPS_PER_CALL = 100;
const REFRESH_INTERVAL_MS = 5000;

const cropUrlsById = new Map();
const visibleCountsByLabel = new Map();
const selectedIds = new Set();
let refreshTimer;
let refreshCount = 0;

export function setMemoryVisible(isVisible) {
  clearInterval(refreshTimer);
  if (!isVisible) return;
  refresh();
  // New site examples must not move the tiles while the user is selecting.
  refreshTimer = setInterval(() => selectedIds.size || document.hidden || refresh(), REFRESH_INTERVAL_MS);
}

/** Returns each class with its newest examples first. Taught classes come first. */
function groupByClass(examples, texts, isIndividual) {
  const groups = new Map(Object.entries(texts).map(([label, text]) => [label, { label, text, examples: [] }]));
  for (const example of examples.toReversed()) {
    if (!groups.has(example.label)) groups.set(example.label, { label: example.label, examples: [] });
    groups.get(example.label).examples.push(example);
  }
  const classes = [...groups.values()].map(({ label, text, examples }) => ({
    label,
    text,
    isIndividual,
    count: examples.length,
    isTaught: text !== undefined || examples.some((example) => example.is_taught),
    examples: examples.slice(0, visibleCountsByLabel.get(label) ?? FIRST_PAGE_SIZE),
  }));
  const getRank = ({ label, isTaught }) => (label === "background" ? 2 : Number(!isTaught));
  return classes.sort((a, b) => getRank(a) - getRank(b) || a.label.localeCompare(b.label));
}

async function loadCrops(ids) {
  for (const id of cropUrlsById.keys()) if (!ids.has(id)) cropUrlsById.delete(id);
  const missingIds = [...ids].filter((id) => !cropUrlsById.has(id));
  while (missingIds.length) {
    const reply = await connection.call("learner/crops", { ids: missingIds.splice(0, MAX_CROPS_PER_CALL) });
    for (const [id, jpeg] of Object.entries(JSON.parse(reply))) cropUrlsById.set(id, `data:image/jpeg;base64,${jpeg}`);
  }
}

async function refresh() {
  const refreshNumber = ++refreshCount;
  let classes;
  let notice = "";
  try {
    const { examples, texts, individual_views: views } = JSON.parse(await connection.call("learner/list"));
    classes = [...groupByClass(views, {}, true), ...groupByClass(examples, texts, false)];
    if (!classes.length) notice = "Nothing is stored yet. Teach an object in the live view, or let the camera learn its site.";
    await loadCrops(new Set(classes.flatMap(({ examples }) => examples.map(({ id }) => id))));
  } catch (error) {
    notice = `The memory cannot be shown: ${error.message}.`;
  }
  if (refreshNumber !== refreshCount) return;
  Object.assign(getElement("memory-notice"), { textContent: notice, hidden: !notice });
  for (const example of classes?.flatMap(({ examples }) => examples) ?? []) example.hasCrop = cropUrlsById.has(example.id);
  if (classes) renderClasses(classes);
}

const renderClasses = renderOnChange((classes) => {
  const exampleCount = classes.reduce((sum, { count }) => sum + count, 0);
  const individualCount = classes.filter(({ isIndividual }) => isIndividual).length;
  const counts = [formatCount(exampleCount, "example"), formatCount(classes.length - individualCount, "class", "classes")];
  if (individualCount) counts.push(formatCount(individualCount, "individual"));
  getElement("memory-summary").textContent = counts.join(" · ");
  getElement("classes").replaceChildren(...classes.map(createClassCard));
  renderSelection();
});

function createClassCard({ label, text, count, isTaught, isIndividual, examples }) {
  const heading = createElement("h2", {}, createElement("strong", {}, label), createElement("span", { className: "count" }, count));
  if (isTaught) heading.append(createElement("span", { className: "count taught" }, isIndividual ? "individual" : "taught"));
  heading.append(createElement("button", { className: "quiet", onclick: () => forgetClass(label) }, "Forget"));
  const tiles = examples.map((example) => createTile(example, label));
  if (count > examples.length) {
    const onclick = () => {
      visibleCountsByLabel.set(label, examples.length + PAGE_SIZE);
      refresh();
    };
    tiles.push(createElement("button", { onclick, ariaLabel: `Show more of ${label}` }, `+${count - examples.length}`));
  }
  const card = createElement("section", { className: isIndividual ? "card individual" : "card" }, heading);
  if (text !== undefined) card.append(createElement("p", { className: "muted" }, `Described as “${text}”`));
  card.append(createElement("div", { className: "examples" }, ...tiles));
  return card;
}

function createTile({ id, is_taught: isTaught }, label) {
  const onclick = () => {
    if (!selectedIds.delete(id)) selectedIds.add(id);
    renderSelection();
  };
  const content = cropUrlsById.has(id) ? createElement("img", { src: cropUrlsById.get(id), alt: "" }) : id.slice(0, 6);
  const className = isTaught ? "example taught" : "example";
  const tile = createElement("button", { className, onclick, title: id, ariaLabel: `Example ${id} of ${label}` }, content);
  tile.dataset.id = id;
  return tile;
}

function renderSelection() {
  const tiles = [...document.querySelectorAll(".example")];
  const shownIds = new Set(tiles.map((tile) => tile.dataset.id));
  for (const id of selectedIds) if (!shownIds.has(id)) selectedIds.delete(id);
  for (const tile of tiles) tile.ariaPressed = selectedIds.has(tile.dataset.id);
  getElement("relabel-examples").disabled = Boolean(document.querySelector('.individual [aria-pressed="true"]'));
  getElement("example-actions").hidden = !selectedIds.size;
  getElement("example-count").textContent = `${selectedIds.size} selected`;
}

function clearSelection() {
  selectedIds.clear();
  renderSelection();
}

async function changeMemory(service, request) {
  try {
    const message = await connection.call(service, request);
    clearSelection();
    return message;
  } finally {
    refresh();
  }
}

function forgetClass(name) {
  openDialog({
    title: `Forget “${name}”?`,
    hint: "This removes all of its examples. Roll back undoes it.",
    action: "Forget",
    fields: [],
    isDestructive: true,
    submit: () => changeMemory("learner/forget", { name }),
  });
}

getElement("delete-examples").onclick = () => reportOutcome(changeMemory("learner/delete", { ids: [...selectedIds] }));
getElement("relabel-examples").onclick = () =>
  openDialog({
    title: `Relabel ${formatCount(selectedIds.size, "example")}`,
    hint: "Give a class, new or known, or “background” for what is no object.",
    action: "Relabel",
    hasSuggestions: true,
    submit: (name) => changeMemory("learner/relabel", { ids: [...selectedIds], name }),
  });
getElement("clear-examples").onclick = clearSelection;
getElement("rollback").onclick = () =>
  openDialog({
    title: "Roll back the memory?",
    hint: "This undoes the last change: your last edit, or what the camera has learned since then.",
    action: "Roll back",
    fields: [],
    submit: () => changeMemory("learner/rollback"),
  });
document.querySelector("#memory .add-text-class").onclick = () => teachText(refresh);

const showLearning = bindSwitch(getElement("learning-switch"), (isOn) => connection.call("learner/pause", !isOn));
connection.addListener("status", ({ learning }) => showLearning(learning ? learning === "on" : null));

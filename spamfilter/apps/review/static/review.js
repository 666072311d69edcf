import { coalesceCalls, getElement, onClick, renderFragment, sendRequest, showError, wordDialog } from "./common.js";
import { Outbox } from "./outbox.js";

const POLL_INTERVAL_MILLISECONDS = 30_000;
const DOUBLE_PRESS_MILLISECONDS = 400;

const [screen, list, pane, queryInput, viewSelect] = ["review", "items", "message", "query", "view"].map(getElement);
const pageSize = Number(screen.dataset.pageSize);
const outbox = new Outbox(onOutboxChange);
let undoNumber = Number(screen.dataset.undoNumber) || null;
let rowLimit = pageSize;
let paneHtml = "";
let paneVersion = 0;
let isPaneLoading = false;
let lastAnswer = {};

const getRows = () => [...list.querySelectorAll(".item:not([hidden])")];
const getShownKey = () => pane.querySelector("[data-key]")?.dataset.key;
const getUnsentKeys = () => outbox.requests.flatMap((request) => request.key ?? []);
const getListParameters = () => ({ view: viewSelect.value, query: queryInput.value, limit: rowLimit });
const isQueueShown = () => viewSelect.value === "queue" && !queryInput.value;

function reportError(error, retry) {
  if (!outbox.hasFailed) showError(error.message, retry); // the outbox's error must stay until it is resolved
}

function updateControls() {
  const [shownKey, unsentKeys] = [getShownKey(), getUnsentKeys()];
  for (const row of list.querySelectorAll(".item")) {
    row.hidden = isQueueShown() && unsentKeys.includes(row.dataset.key) && !outbox.hasFailed;
    row.ariaCurrent = row.dataset.key === shownKey;
    row.tabIndex = row.dataset.key === shownKey ? 0 : -1;
  }
  for (const button of document.querySelectorAll(".answer")) button.disabled = !shownKey || outbox.hasFailed;
  getElement("undo").disabled = outbox.hasFailed || !(undoNumber || unsentKeys.length);
}

async function loadList(extraParameters = {}) {
  const parameters = getListParameters();
  const html = await sendRequest("items", { ...parameters, ...extraParameters });
  if (JSON.stringify(parameters) !== JSON.stringify(getListParameters())) return;
  const hadFocus = list.contains(document.activeElement);
  const { scrollTop = 0, scrollLeft = 0 } = list.querySelector("ul") ?? {};
  renderFragment(list, html);
  list.querySelector("ul").scrollTo(scrollLeft, scrollTop);
  updateControls();
  if (hadFocus) list.querySelector("[aria-current=true]")?.focus({ preventScroll: true });
}

async function loadPane(path, parameters) {
  const version = ++paneVersion;
  isPaneLoading = true;
  try {
    const html = await sendRequest(path, parameters);
    if (version !== paneVersion) return;
    renderFragment(pane, (paneHtml = html));
    pane.scrollTo(0, 0);
    scrollTo(0, 0); // on a phone it is the window that scrolls
    updateControls();
    list.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  } catch (error) {
    reportError(error, () => loadPane(path, parameters));
  } finally {
    if (version === paneVersion) isPaneLoading = false;
  }
}

const showItem = (key) => loadPane("message", { key });
const showNextPending = (start = "") => loadPane("next", [["start", start], ...getUnsentKeys().map((key) => ["skip", key])]);

/** Score the queue again. The message on screen stays, so that a key press never answers an unseen one. */
const rescoreList = coalesceCalls(async () => {
  await loadList({ rescore: "" });
  if (isQueueShown() && !getShownKey() && !isPaneLoading && getRows().length) await showNextPending();
  else await refreshPane();
}, reportError);

const switchView = coalesceCalls(async () => {
  rowLimit = pageSize;
  list.querySelector("ul")?.scrollTo(0, 0);
  await loadList();
  if (isQueueShown()) await showNextPending();
  else if (getRows().length) await showItem(getRows()[0].dataset.key);
  else {
    pane.replaceChildren();
    updateControls();
  }
}, reportError);

/** Update the message on screen with its new verdict and location, unless the user is inspecting it. */
async function refreshPane() {
  const [key, version] = [getShownKey(), paneVersion];
  const html = key && !isPaneLoading && (await sendRequest("message", { key }).catch(() => ""));
  const isInspected = pane.contains(document.activeElement) || pane.querySelector("details[open]");
  if (!html || html === paneHtml || version !== paneVersion || isInspected) return;
  const scrollTop = pane.querySelector(".mail")?.scrollTop ?? 0;
  renderFragment(pane, (paneHtml = html));
  pane.querySelector(".mail")?.scrollTo(0, scrollTop);
}

function onOutboxChange() {
  updateControls();
  if (!outbox.requests.length) rescoreList();
}

function showResult(result) {
  undoNumber = result.undo_number;
  getElement("notice").textContent = result.notice;
}

function getAdjacentKey(offset) {
  const rows = getRows();
  return rows[rows.findIndex((row) => row.dataset.key === getShownKey()) + offset]?.dataset.key;
}

async function answerShownItem(label) {
  const [key, nextKey] = [getShownKey(), getAdjacentKey(1)];
  if (!key || isPaneLoading || outbox.hasFailed) return;
  // The second half of a double press or click would answer the next message before it is read.
  if (label === lastAnswer.label && Math.abs(Date.now() - lastAnswer.time) < DOUBLE_PRESS_MILLISECONDS) return;
  lastAnswer = { label, time: Date.now() };
  isPaneLoading = true;
  const description = `The answer “${label}” for “${pane.querySelector("h1").textContent}”`;
  async function send() {
    showResult(await sendRequest("answer", {}, { key, label }));
    if (isQueueShown()) list.querySelector(`[data-key="${CSS.escape(key)}"]`)?.remove();
  }
  outbox.add({ key, description, send });
  await Promise.race([outbox.waitUntilIdle(), new Promise((resolve) => setTimeout(resolve, screen.dataset.answerWait))]);
  if (outbox.hasFailed) isPaneLoading = false;
  else await (isQueueShown() ? showNextPending(nextKey) : showItem(nextKey ?? key));
}

function undoLastAnswer() {
  if (getElement("undo").disabled) return;
  let number; // read once the earlier requests are done, and kept for a retry
  async function send() {
    if (!(number ??= undoNumber)) return;
    const result = await sendRequest("undo", {}, { number });
    showResult(result);
    if (result.key) await showItem(result.key);
  }
  outbox.add({ description: "The undo", send });
}

function moveSelection(offset) {
  const key = getAdjacentKey(offset);
  if (key) showItem(key);
  else if (offset > 0) getElement("more")?.click();
}

const KEY_ACTIONS = {
  h: () => answerShownItem("ham"),
  s: () => answerShownItem("spam"),
  u: undoLastAnswer,
  j: () => moveSelection(1),
  k: () => moveSelection(-1),
  "/": () => queryInput.focus(),
};

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || wordDialog.open) return;
  if (event.target === queryInput) {
    if (key === "enter" || key === "escape") setTimeout(() => event.target.blur());
  } else if (Object.hasOwn(KEY_ACTIONS, key)) {
    event.preventDefault();
    if (!event.repeat || "jk".includes(key)) KEY_ACTIONS[key]();
  }
});

// A search that starts in the queue covers all mail, and clearing it returns to the queue.
let hasLeftQueue = false;
queryInput.addEventListener("input", () => {
  if (queryInput.value && viewSelect.value === "queue") {
    viewSelect.value = viewSelect.querySelector("[value=all]") ? "all" : "samples";
    hasLeftQueue = true;
  } else if (!queryInput.value && hasLeftQueue) {
    viewSelect.value = "queue";
    hasLeftQueue = false;
  }
  switchView();
});
viewSelect.addEventListener("change", () => {
  hasLeftQueue = false;
  switchView();
});
onClick("[data-view]", (button) => {
  viewSelect.value = button.dataset.view;
  switchView();
});
onClick(".item", (row) => showItem(row.dataset.key));
onClick(".answer", (button) => answerShownItem(button.dataset.label));
onClick("#undo", undoLastAnswer);
onClick("#more", () => {
  rowLimit += pageSize;
  loadList().catch(reportError);
});
onClick("a[href]:not([href^='#'])", async (link, event) => {
  if (!outbox.requests.length) return;
  event.preventDefault();
  await outbox.waitUntilIdle();
  if (!outbox.hasFailed) location.assign(link.href);
});

setInterval(() => document.hidden || outbox.requests.length || rescoreList(), POLL_INTERVAL_MILLISECONDS);
switchView().then(rescoreList);

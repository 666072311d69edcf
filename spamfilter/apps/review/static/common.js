// Requests, errors and the word dialog. All HTML comes from the server's templates, which escape mail.

const CONNECTION_ERROR = "The page cannot reach spamfilter. Check that its command is still running.";

export const getElement = (id) => document.getElementById(id);

/** Fetch `path` under api/ with the query `parameters`. With a `body`, post it: a Blob as is, else as JSON. */
export async function sendRequest(path, parameters = {}, body = undefined) {
  const url = `api/${path}?${new URLSearchParams(parameters)}`;
  const post = body instanceof Blob ? { body } : { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  let response, text;
  try {
    response = await fetch(url, body === undefined ? {} : { method: "POST", ...post });
    text = await response.text();
  } catch {
    throw new Error(CONNECTION_ERROR);
  }
  if (!response.ok) throw new Error(text);
  return response.headers.get("Content-Type").includes("json") ? JSON.parse(text) : text;
}

export function showError(message, onRetry = null, onDismiss = null) {
  getElement("error-text").textContent = message;
  getElement("retry").hidden = !onRetry;
  getElement("retry").onclick = () => (hideError(), onRetry());
  getElement("dismiss").textContent = onDismiss ? "Discard" : "Dismiss";
  getElement("dismiss").onclick = () => (hideError(), onDismiss?.());
  getElement("error").hidden = false;
}

export function hideError() {
  getElement("error").hidden = true;
}

/** Wrap the async `task` so that calls during a run cause one more run. Errors go to `onError`. */
export function coalesceCalls(task, onError = (error, retry) => showError(error.message, retry)) {
  let isRunning = false;
  let isOutdated = false;
  return async function runTask() {
    isOutdated = true;
    if (isRunning) return;
    isRunning = true;
    while (isOutdated) {
      isOutdated = false;
      await task().catch((error) => onError(error, runTask));
    }
    isRunning = false;
  };
}

/** Replace the content of `element`, and make the words in its tables reachable by keyboard. */
export function renderFragment(element, html) {
  element.innerHTML = html;
  for (const word of element.querySelectorAll("table [data-token]:not(button)")) {
    Object.assign(word, { tabIndex: 0, role: "button" });
  }
}

export function onClick(selector, listener) {
  document.addEventListener("click", (event) => {
    const element = event.target.closest(selector);
    if (element) listener(element, event);
  });
}

export const wordDialog = getElement("word-dialog");

onClick("[data-token]", async ({ dataset: { token } }, event) => {
  event.preventDefault();
  try {
    const { alpha } = wordDialog.dataset;
    getElement("word-report").innerHTML = await sendRequest("word", alpha ? { token, alpha } : { token });
    wordDialog.dataset.word = token;
    wordDialog.showModal();
    getElement("word-report").focus();
  } catch (error) {
    showError(error.message);
  }
});
onClick("#close-word", () => wordDialog.close());
document.addEventListener("keydown", (event) => {
  if (["Enter", " "].includes(event.key) && event.target.matches("[role=button]")) {
    event.preventDefault();
    event.target.click();
  }
});

import { coalesceCalls, getElement, hideError, onClick, renderFragment, sendRequest, showError, wordDialog } from "./common.js";

const [editor, product, alphaSlider, fileInput] = ["text", "product", "alpha", "file"].map(getElement);
const modelAlpha = Number(alphaSlider.dataset.modelAlpha);
const alphas = [...new Set([0, 0.001, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 1000, modelAlpha])].sort((a, b) => a - b);
const switchedOff = new Set();
let loadedText = null; // until the first edit, since the editor changes each carriage return to a line feed

const updateProduct = coalesceCalls(async () => {
  const alpha = alphas[alphaSlider.value];
  const body = { text: loadedText ?? editor.value, without: [...switchedOff], alpha: alpha === modelAlpha ? null : alpha };
  const html = body.text.trim() && (await sendRequest("explanation", {}, body));
  const hadFocus = product.contains(document.activeElement);
  renderFragment(product, html);
  for (const word of product.querySelectorAll(".message [data-token]")) {
    word.classList.toggle("is-switched-off", body.without.includes(`"${word.dataset.token.toLowerCase()}"`));
  }
  if (hadFocus) product.querySelector("[data-selector]")?.focus({ preventScroll: true });
  getElement("introduction").hidden = Boolean(html);
  hideError();
});

function showAlpha() {
  const alpha = alphas[alphaSlider.value];
  getElement("alpha-value").value = alphaSlider.ariaValueText = wordDialog.dataset.alpha = alpha;
  getElement("reset-alpha").disabled = alpha === modelAlpha;
  updateProduct();
}

function resetAlpha() {
  alphaSlider.max = alphas.length - 1;
  alphaSlider.value = alphas.indexOf(modelAlpha);
  showAlpha();
}

function toggleSelector(selector) {
  if (!switchedOff.delete(selector)) switchedOff.add(selector);
  updateProduct();
}

async function loadText(parameters = {}, file = undefined) {
  try {
    if (file?.size > fileInput.dataset.maxBytes) throw new Error(fileInput.dataset.error);
    editor.value = loadedText = (await sendRequest("text", parameters, file)).text;
    editor.setSelectionRange(0, 0);
    switchedOff.clear();
    updateProduct();
  } catch (error) {
    showError(error.message);
  }
}

function loadFiles(files) {
  if (files.length > 1) showError(`Drop one file at a time, not ${files.length}.`);
  else if (files.length) loadText({ name: files[0].name }, files[0]);
}

editor.addEventListener("input", () => {
  loadedText = null;
  updateProduct();
});
alphaSlider.addEventListener("input", showAlpha);
fileInput.addEventListener("change", () => {
  loadFiles(fileInput.files);
  fileInput.value = "";
});
onClick("#reset-alpha", resetAlpha);
onClick("#load-example", () => loadText());
onClick("#open-file", () => fileInput.click());
onClick("[data-selector]", (button) => toggleSelector(button.dataset.selector));
onClick("#switch-off", () => {
  wordDialog.close();
  switchedOff.add(`"${wordDialog.dataset.word.toLowerCase()}"`);
  updateProduct();
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault(); // or the browser would open the file
    editor.classList.toggle("is-drop-target", type === "dragover");
    if (type === "drop") loadFiles(event.dataTransfer.files);
  });
}

resetAlpha();
const fragment = new URLSearchParams(location.hash.slice(1));
if (fragment.has("key") || fragment.has("example")) loadText(fragment);

import { getElement, hideError, onClick, renderFragment, sendRequest, showError } from "./common.js";

const entryInput = getElement("entry");

async function editAllowlist(entries, remove) {
  try {
    renderFragment(getElement("entries"), await sendRequest("allowlist", {}, { entries, remove }));
    hideError();
    if (!remove) entryInput.value = "";
    entryInput.focus();
  } catch (error) {
    showError(error.message);
  }
}

getElement("allow").addEventListener("submit", (event) => {
  event.preventDefault();
  editAllowlist(entryInput.value, false);
});
onClick("[data-entry]", (button) => editAllowlist(button.dataset.entry, true));

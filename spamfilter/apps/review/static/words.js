import { coalesceCalls, getElement, hideError, renderFragment, sendRequest } from "./common.js";

const queryInput = getElement("query");

const loadWords = coalesceCalls(async () => {
  renderFragment(getElement("words"), await sendRequest("words", { query: queryInput.value }));
  hideError();
});

queryInput.addEventListener("input", loadWords);
loadWords();

// Answers and undos, sent one at a time and in order. The server ignores a repeat, so a retry is safe.

import { showError } from "./common.js";

export class Outbox {
  /** Each has `description`, an async `send`, and for an answer the item's `key`. */
  requests = [];
  hasFailed = false;
  #sending = Promise.resolve();

  /** `onChange` is called when a request has been added, sent or discarded. */
  constructor(onChange) {
    this.onChange = onChange;
    addEventListener("beforeunload", (event) => this.requests.length && event.preventDefault());
  }

  add(request) {
    this.requests.push(request);
    if (this.requests.length === 1) this.#sending = this.#sendAll();
    this.onChange();
  }

  /** Resolve when the outbox is empty or has failed. */
  waitUntilIdle() {
    return this.#sending;
  }

  async #sendAll() {
    this.hasFailed = false;
    while (this.requests.length) {
      try {
        await this.requests[0].send();
      } catch (error) {
        this.hasFailed = true;
        const message = `${this.requests[0].description} was not completed. ${error.message}`;
        showError(message, () => this.#resume(0), () => this.#resume(1));
        this.onChange();
        return;
      }
      this.requests.shift();
      this.onChange();
    }
  }

  #resume(discardCount) {
    this.requests.splice(0, discardCount);
    this.#sending = this.#sendAll();
    this.onChange();
  }
}

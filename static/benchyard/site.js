// What every page needs: the browser's time zone at sign-up, polite polling, and focus that outlives it.

import { csrfToken } from "./submitting.js";

const HIDDEN_PAUSE_MS = 20_000;

for (const input of document.querySelectorAll("[data-time-zone]")) {
  input.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
}
document.querySelector("[aria-invalid=true]")?.focus();

document.addEventListener("click", (event) => {
  const question = event.target.closest("[data-confirm]")?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.verb === "post" && csrfToken()) detail.formData.set("csrfmiddlewaretoken", csrfToken());
});

// When the sign-in has ended, a reload leads to the sign-in page, but would lose what was typed.
const signedOut = document.getElementById("signed-out");
let hasInput = false;
document.addEventListener("input", () => (hasInput = true), true);
document.addEventListener("signed-out", () => {
  if (hasInput) signedOut.hidden = false;
  else location.reload();
});
document.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.xhr.status === 200) signedOut.hidden = true;
});

const main = document.querySelector("main");
const connection = document.getElementById("connection");
let polledAt = 0;
let lastAnswer = null;

function onPoll(name, listener) {
  document.addEventListener(`htmx:${name}`, (event) => {
    if (event.target.hasAttribute("data-poll")) listener(event);
  });
}

onPoll("beforeRequest", (event) => {
  if (document.hidden && Date.now() - polledAt < HIDDEN_PAUSE_MS) event.preventDefault();
  else polledAt = Date.now();
});

// A swap would drop the reader's selection, or the link under a pressed button.
onPoll("beforeSwap", (event) => {
  const inUse = main.matches(":active") || !getSelection().isCollapsed;
  const isLast = event.detail.xhr.status === 286;
  if (event.detail.serverResponse === lastAnswer || (inUse && !isLast)) event.detail.shouldSwap = false;
  else lastAnswer = event.detail.serverResponse;
});

onPoll("afterRequest", (event) => {
  if (event.detail.xhr.status === 404) location.reload(); // it was deleted, or made private
  else connection.hidden = Boolean(event.detail.successful);
});

// A live part is replaced whole, which would send the keyboard back to the top of the page.
const purpose = (one) => [one.localName, ...["href", "formaction", "name", "value", "popovertarget"].map((name) => one.getAttribute(name))].join();
const alike = (one) => [...main.querySelectorAll(one.localName)].filter((other) => purpose(other) === purpose(one));
let focused = null;

main.addEventListener("focusin", ({ target }) => (focused = { target, index: alike(target).indexOf(target) }));
document.addEventListener("pointerdown", () => (focused = null));
new MutationObserver(() => {
  if (!focused || focused.target.isConnected || document.activeElement !== document.body) return;
  alike(focused.target)[focused.index]?.focus({ preventScroll: true });
}).observe(main, { childList: true, subtree: true });

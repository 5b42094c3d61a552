// What every form that posts needs, in the portal and in Admin.

const ANSWER_EXPECTED_MS = 5_000;

const hidden = (name) => document.querySelectorAll(`input[name=${name}]`);
let sentAt = -Infinity;

// Signing in again, in any tab, changes the token that Django checks.
export function csrfToken() {
  return document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];
}

// The portal creates nothing twice, but a browser shows only its last answer, and only the first
// answer has a new API token. So a second click waits for the first.
document.addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.getAttribute("method") !== "post") return;
  if (event.timeStamp - sentAt < ANSWER_EXPECTED_MS) return event.preventDefault();
  sentAt = event.timeStamp;
  for (const input of hidden("csrfmiddlewaretoken")) input.value = csrfToken() ?? input.value;
});

// Whoever goes back to a form and sends it again means to.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted && performance.getEntriesByType("navigation")[0]?.type !== "back_forward") return;
  sentAt = -Infinity;
  for (const input of hidden("idempotency_key")) input.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
});

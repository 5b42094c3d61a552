// A chosen file is shown as text, with the line numbers that messages refer to.

import "./early-input.js";

const form = document.getElementById("request-form");

// The file field is replaced with each upload, so the form listens in its place.
form.addEventListener("change", ({ target }) => {
  if (target.type === "file") form.dispatchEvent(new Event("chosen"));
});

function number(textarea) {
  const [frame, gutter] = [document.createElement("div"), document.createElement("pre")];
  frame.className = "numbered";
  gutter.ariaHidden = "true";
  textarea.replaceWith(frame);
  frame.append(gutter, textarea);
  const follow = () => (gutter.scrollTop = textarea.scrollTop);
  const count = () => {
    const lines = textarea.value.split("\n").map((_, index) => index + 1);
    gutter.textContent = `${lines.join("\n")}\n\n\n`;
    follow();
  };
  textarea.addEventListener("input", count);
  textarea.addEventListener("scroll", follow);
  count();
}

const numberAll = () => form.querySelectorAll(":not(.numbered) > [data-numbered]").forEach(number);
form.addEventListener("htmx:afterSettle", numberAll);
numberAll();

// A preview that could not be renewed describes other text, so it goes until a later call succeeds.
const RETRY_MS = 3_000;
const preview = document.getElementById("preview");
let retry;

form.addEventListener("htmx:afterRequest", ({ target, detail }) => {
  if (target !== preview) return;
  clearTimeout(retry);
  if (detail.xhr.status === 200) return;
  const notice = document.createElement("p");
  notice.className = "notice warning";
  notice.textContent =
    detail.xhr.status === 204
      ? "Sign in again to see what this will run."
      : "The portal did not say what this will run. Trying again…";
  preview.replaceChildren(notice);
  retry = setTimeout(() => preview.dispatchEvent(new Event("retry")), RETRY_MS);
});

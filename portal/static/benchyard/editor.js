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

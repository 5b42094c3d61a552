// Swagger UI, in the page's colour scheme.

const dark = matchMedia("(prefers-color-scheme: dark)");
const follow = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.addEventListener("change", follow);
follow();

// A deep link would be a link inside each route's button, which a screen reader cannot reach.
const settings = JSON.parse(document.getElementById("swagger-settings").textContent);
SwaggerUIBundle({ ...settings, dom_id: "#swagger-ui", deepLinking: false });

// It gives an opened route's menus no name, and its examples no way to scroll by keyboard.
const root = document.getElementById("swagger-ui");
new MutationObserver(() => {
  for (const menu of root.querySelectorAll("[data-param-name] select")) menu.ariaLabel ??= menu.closest("[data-param-name]").dataset.paramName;
  for (const example of root.querySelectorAll("pre.microlight")) example.tabIndex = 0;
}).observe(root, { childList: true, subtree: true });

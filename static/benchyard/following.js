// A chart on a request's page is fetched again when its menus change, or the page learns of another result.

function menu({ name, label, choices, value }) {
  const [text, select] = [document.createElement("label"), document.createElement("select")];
  select.append(...choices.map(([key, title]) => new Option(title, key)));
  Object.assign(select, { name, value });
  text.append(label, select);
  return text;
}

const succeeded = () => document.querySelector("[data-succeeded]")?.dataset.succeeded;

// Returns a function that sets one more value of the query.
export function follow(url, menus, show) {
  const chosen = new URLSearchParams();
  let [shownMenus, asked, known] = ["", 0, succeeded()];

  async function load() {
    const turn = ++asked;
    const answer = await fetch(`${url}?${chosen}`).then((response) => response.json()).catch(() => null);
    if (turn !== asked) return;
    if (!answer) return setTimeout(load, 5_000);
    if (shownMenus !== JSON.stringify(answer.menus)) {
      const focused = menus.contains(document.activeElement) && document.activeElement.name;
      shownMenus = JSON.stringify(answer.menus);
      menus.replaceChildren(...answer.menus.map(menu));
      menus.elements[focused]?.focus();
    }
    await show(answer);
  }

  function choose(name, value) {
    chosen.set(name, value);
    load();
  }

  document.addEventListener("htmx:afterSettle", () => {
    if (known !== succeeded()) load();
    known = succeeded();
  });
  menus.addEventListener("change", ({ target }) => choose(target.name, target.value));
  load();
  return choose;
}

// Lets a menu take several values, as checkboxes. The menu stays what the form sends.

function checkbox(select, option) {
  const [label, box] = [document.createElement("label"), document.createElement("input")];
  Object.assign(box, { type: "checkbox", checked: option.selected });
  label.append(box, option.text);
  box.addEventListener("input", () => {
    option.selected = box.checked;
    select.dispatchEvent(new Event("change", { bubbles: true }));
  });
  return label;
}

function offerSeveral(select) {
  const options = [...select.options].filter((option) => option.value);
  const name = select.labels[0].textContent;
  if (options.length < 2) return;
  const [toggle, group] = [document.createElement("button"), document.createElement("div")];
  Object.assign(toggle, { type: "button", className: "link several" });
  Object.assign(group, { className: "choices", role: "group" });
  const show = (several) => {
    const first = select.value;
    select.multiple = select.hidden = several;
    if (!several) select.selectedIndex = Math.max([...select.options].findIndex((o) => o.value === first), 0);
    group.hidden = !several;
    group.ariaLabel = several ? name : null;
    group.replaceChildren(...(several ? options.map((option) => checkbox(select, option)) : []));
    toggle.textContent = several ? "One" : "Several";
    toggle.title = `Choose ${toggle.textContent.toLowerCase()} for ${name}`;
  };
  toggle.addEventListener("click", () => {
    show(!select.multiple);
    if (!select.multiple) for (const type of ["change", "input"]) select.dispatchEvent(new Event(type, { bubbles: true }));
  });
  select.after(toggle, group);
  show(select.multiple);
}

export function enhance(root) {
  root.querySelectorAll("select[data-sweep]:not(:has(+ .several))").forEach(offerSeveral);
}

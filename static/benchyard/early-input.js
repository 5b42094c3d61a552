// On a slow link a form is filled in before anything listens to it. Those edits are announced again.

export function servedValues(select) {
  const served = [...select.options].filter((option) => option.defaultSelected);
  return (served.length || select.multiple ? served : [...select.options].slice(0, 1)).map((option) => option.value);
}

function edited(field) {
  if (field.options) return `${[...field.selectedOptions].map((option) => option.value)}` !== `${servedValues(field)}`;
  if (["checkbox", "radio"].includes(field.type)) return field.checked !== field.defaultChecked;
  return field.value !== field.defaultValue;
}

// htmx, which is loaded first, starts to listen at the same event.
document.addEventListener("DOMContentLoaded", () => {
  const fields = document.querySelectorAll("#request-form :is(input, select, textarea)[name]");
  for (const field of [...fields].filter(edited)) {
    for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
  }
});

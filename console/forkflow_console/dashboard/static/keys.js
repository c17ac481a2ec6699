// The keyboard shortcuts. None of them changes anything.

let wentAt = -Infinity;

function moveBy(offset) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const place = rows.indexOf(document.activeElement);
  rows[place < 0 ? 0 : place + offset]?.focus();
}

const shortcuts = {
  "/": () => document.getElementById("search")?.focus(),
  "?": () => document.getElementById("shortcuts")?.showModal(),
  "]": () => document.querySelector("a[rel=next]")?.click(),
  "[": () => document.querySelector("a[rel=prev]")?.click(),
  j: () => moveBy(1),
  k: () => moveBy(-1),
  g: () => (wentAt = performance.now()),
};

// Left to itself, Tab goes from a dialog's last control to the browser's own.
function keepFocusIn(dialog, event) {
  const stops = [...dialog.querySelectorAll("button, input:not([type=hidden])")];
  event.preventDefault();
  stops.at((stops.indexOf(document.activeElement) + (event.shiftKey ? -1 : 1)) % stops.length).focus();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const dialog = document.querySelector("dialog[open]");
  if (dialog) return event.key === "Tab" && keepFocusIn(dialog, event);
  if (event.target.matches("input, select, textarea")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const section = [...document.querySelectorAll("a[data-key]")].find((link) => link.dataset.key === event.key);
  if (section && performance.now() - wentAt < 1500) {
    section.click();
  } else if (event.key in shortcuts) {
    event.preventDefault();
    shortcuts[event.key]();
  }
});

// The keyboard shortcuts. None of them changes anything.

let wentAt = -Infinity;

function moveBy(offset) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const place = rows.indexOf(document.activeElement);
  rows[place < 0 ? 0 : place + offset]?.focus();
}

const shortcuts = {
  "/": () => document.getElementById("search")?.focus(),
  "?": () => document.getElementById("shortcuts")?.togglePopover(),
  "]": () => document.querySelector("a[rel=next]")?.click(),
  "[": () => document.querySelector("a[rel=prev]")?.click(),
  j: () => moveBy(1),
  k: () => moveBy(-1),
  g: () => (wentAt = performance.now()),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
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

// Shows that the next page is on its way, sends a form once, and keeps a plan from being confirmed once it is outdated.

const root = document.documentElement;

document.addEventListener("submit", (event) => {
  const isChange = (event.submitter?.formMethod || event.target.method) === "post";
  if (isChange && "sent" in root.dataset) event.preventDefault();
  if (isChange) root.dataset.sent = "";
  root.dataset.busy = "";
});

document.addEventListener("click", (event) => {
  // The second half of a double click may land on a button that the first half has only just put there.
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (isPlain && event.target.closest("a[href^='/']:not([download])")) root.dataset.busy = "";
});

function settle() {
  delete root.dataset.busy;
  delete root.dataset.sent;
}
// A page that Back restores would hold a form that has been used.
addEventListener("pageshow", (event) => (event.persisted && "sent" in root.dataset ? location.reload() : settle()));
addEventListener("keydown", (event) => event.key === "Escape" && settle());

for (const cut of document.querySelectorAll("[data-cut]")) {
  const state = () => JSON.stringify([...cut.querySelectorAll("input, select")].map((each) => [each.value, each.checked]));
  const planned = state();
  cut.addEventListener("input", () => {
    const isOutdated = state() !== planned;
    for (const part of document.querySelectorAll("[data-planned]")) part.inert = isOutdated;
    cut.querySelector("button").classList.toggle("primary", isOutdated);
  });
}

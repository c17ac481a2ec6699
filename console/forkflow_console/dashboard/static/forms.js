// Shows that the next page is on its way, sends a form once, and keeps a plan from being confirmed once it is outdated.

const root = document.documentElement;

document.addEventListener("submit", (event) => {
  if (event.target.method === "post" && "sent" in root.dataset) event.preventDefault();
  if (event.target.method === "post") root.dataset.sent = "";
  root.dataset.busy = "";
});

document.addEventListener("click", (event) => {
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

for (const form of document.querySelectorAll("form[data-outdates]")) {
  const state = () => new URLSearchParams(new FormData(form)).toString();
  const planned = state();
  form.addEventListener("input", () => {
    const isOutdated = state() !== planned;
    document.getElementById(form.dataset.outdates).inert = isOutdated;
    form.querySelector("button").classList.toggle("primary", isOutdated);
  });
}

// This runs before the first paint, so that a chosen theme doesn't flash. Without a choice, the system's applies.
const root = document.documentElement;
root.dataset.theme = localStorage.getItem("forkflow-theme") ?? "";

document.addEventListener("click", (event) => {
  if (!event.target.closest("#theme")) return;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem("forkflow-theme", root.dataset.theme);
});

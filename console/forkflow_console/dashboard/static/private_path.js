// Takes a bookmark, or someone else's link, to this browser's own path. Unlike a cookie, local storage keeps to one port.
{
  const { path, isOwn } = document.currentScript.dataset;
  if (isOwn === "true") localStorage.setItem("forkflow-path", path);
  const own = localStorage.getItem("forkflow-path") ?? path;
  if (own !== path) location.replace(own + location.pathname.slice(path.length) + location.search + location.hash);
}

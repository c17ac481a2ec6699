// Keeps pages current. The server renders everything, and this patches what changed into place.
//   data-load     the address of an element's content, fetched once the page has loaded
//   data-refresh  the seconds between fetches; on <main>, of the page itself

const followed = new WeakSet();
const failing = new Set();
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

function followAll() {
  for (const element of document.querySelectorAll("[data-load], [data-refresh]")) {
    if (!followed.has(element)) follow(element);
  }
}

async function follow(element) {
  followed.add(element);
  const interval = () => 1000 * (element.dataset.refresh ?? 0);
  if (!element.dataset.load) await sleep(interval());
  while (element.isConnected) {
    if (element.dataset.refresh && isUnwatched(element)) {
      await sleep(250);
      continue;
    }
    const began = performance.now();
    await update(element).then(() => failing.delete(element), () => failing.add(element));
    document.getElementById("stale").hidden = ![...failing].some((each) => each.isConnected);
    if (!failing.has(element) && !interval()) break;
    // However long an answer takes, an open tab gets a small share of the database's time.
    const pause = Math.max(interval(), 4 * (performance.now() - began));
    await sleep(failing.has(element) ? 3000 : pause);
  }
}

// Nobody is looking, or somebody is selecting text that an update would move.
function isUnwatched(element) {
  const selection = getSelection();
  return document.hidden || (!selection.isCollapsed && element.contains(selection.anchorNode));
}

async function update(element) {
  const response = await fetch(element.dataset.load ?? location.href, { redirect: "error" });
  if (!response.ok) throw new Error(`${response.status}`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (element.dataset.load) {
    patchChildren(element, page.body);
  } else {
    document.title = page.title;
    patch(element, page.querySelector("main"));
  }
  followAll();
}

// Patching in place keeps the focus, open panels, and a click that is half made.
function patch(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  if (node.dataset.load || node.name === "once") return;
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  patchChildren(node, wanted);
}

function patchChildren(parent, wanted) {
  let next = parent.firstChild;
  for (const child of [...wanted.childNodes]) {
    let match = next;
    while (child.id && match && !isSame(match, child)) match = match.nextSibling;
    if (match && isSame(match, child)) {
      next = removeUpTo(next, match).nextSibling;
      patch(match, child);
    } else {
      parent.insertBefore(child, next);
    }
  }
  removeUpTo(next, null);
}

function removeUpTo(node, end) {
  while (node !== end) {
    const following = node.nextSibling;
    node.remove();
    node = following;
  }
  return end;
}

// A form for another action is another form, so that Pause never turns into Resume under a finger.
function isSame(node, other) {
  const identity = (each) => [each.nodeName, ...["id", "action", "data-load"].map((name) => each.getAttribute?.(name))];
  return identity(node).join() === identity(other).join();
}

followAll();

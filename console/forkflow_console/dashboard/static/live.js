// Keeps pages current. The server renders everything, and this patches what changed into place.
//   data-load     the address of an element's content, fetched once the page has loaded
//   data-refresh  the seconds between fetches; on <main>, of the page itself

const followed = new WeakSet();
const notices = new Map(); // for each element that is out of date, the id of the notice that says why
const OVERDUE = 4000;
const GIVE_UP = 60000;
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
    if (element.dataset.refresh && document.hidden) {
      await sleep(250);
      continue;
    }
    const began = performance.now();
    // The server waits a long time for a database that is down.
    const overdue = setTimeout(() => element.dataset.refresh && !notices.has(element) && note(element, "stale"), OVERDUE);
    const notice = await update(element).catch(() => "stale");
    clearTimeout(overdue);
    note(element, notice);
    if (!notice && !interval()) break;
    // However long an answer takes, an open tab gets a small share of the database's time.
    await sleep(notice ? 3000 : Math.min(Math.max(interval(), 4 * (performance.now() - began)), GIVE_UP / 2));
  }
}

function note(element, notice) {
  if (notice) notices.set(element, notice);
  else notices.delete(element);
  const wanted = [...notices].filter(([each]) => each.isConnected).map(([, id]) => id);
  for (const toast of document.querySelectorAll(".toast")) toast.hidden = toast.id !== wanted[0];
}

// Returns the id of a notice if it got no page.
async function update(element) {
  const response = await fetch(element.dataset.load ?? location.href, { redirect: "manual", signal: AbortSignal.timeout(GIVE_UP) });
  if (!response.ok) return [0, 401, 403].includes(response.status) ? "signed-out" : "stale";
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
  // An open dialog goes on naming the state that it asks about.
  if (node.dataset.load || node.name === "once" || node.matches("dialog[open]")) return;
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
  const identity = (each) => [each.nodeName, ...["id", "action", "command", "data-load"].map((name) => each.getAttribute?.(name))];
  return identity(node).join() === identity(other).join();
}

followAll();

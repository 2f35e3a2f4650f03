// Keeps the page current. The token goes only into a header; the filters live in the fragment.
"use strict";

const PAUSE_MS = 2000;
const PATIENCE_MS = 30000;
const [main, notice, enter, leave, narrow, filters, token] = [
  "main", "#notice", "#enter", "#leave", "#narrow", "#filters", "#token",
].map((selector) => document.querySelector(selector));
const unfolded = new Map();
let timer, latest, scrollTarget;

const chosen = () => new URLSearchParams(location.hash.slice(1));

function choose(changes) {
  const query = chosen();
  for (const [name, value] of changes) value ? query.set(name, value) : query.delete(name);
  location.hash = query.toString();
}

async function refresh() {
  clearTimeout(timer);
  latest?.abort();
  const secret = sessionStorage.getItem("token");
  enter.hidden = Boolean(secret);
  leave.hidden = narrow.hidden = !secret;
  if (!secret) return main.replaceChildren();
  if (document.hidden) return;
  const mine = (latest = new AbortController());
  const began = performance.now();
  const late = setTimeout(() => mine.abort("late"), PATIENCE_MS);
  try {
    const headers = { authorization: `Bearer ${secret}` };
    const reply = await fetch(`dump/view?${chosen()}`, { headers, signal: mine.signal });
    if (reply.status === 401) return signOut("That token is unknown or revoked.");
    if (reply.ok) show(await reply.text());
    say(reply.ok ? "" : (await reply.json()).error.message);
  } catch {
    if (mine.signal.aborted && mine.signal.reason !== "late") return;
    say("The node does not answer, so this page is out of date. It keeps trying.");
  } finally {
    clearTimeout(late);
  }
  // A large wallet's dump is slow, and must not take more than a tenth of the node's time.
  const pause = Math.min(60000, 10 * (performance.now() - began));
  timer = setTimeout(refresh, Math.max(PAUSE_MS, pause));
}

function say(trouble) {
  notice.textContent = trouble;
  main.classList.toggle("stale", Boolean(trouble));
}

function signOut(why) {
  sessionStorage.removeItem("token");
  say(why);
  refresh();
}

function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html").querySelector("main");
  for (const each of fresh.querySelectorAll("details")) {
    each.open = unfolded.get(nameOf(each)) ?? each.open;
  }
  updateChildren(main, fresh);
  if (scrollTarget) document.getElementById(scrollTarget)?.scrollIntoView();
  scrollTarget = null;
}

function nameOf(details) {
  const name = details.closest("figure")?.firstChild ?? details.querySelector("summary > code");
  return name?.textContent ?? details.firstChild.textContent.split(":")[0];
}

// In place, so that what has not changed keeps its scroll position, focus and selection.
function updateChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((node, place) => {
    const was = old.childNodes[place];
    if (!was) old.append(node);
    else if (was.isEqualNode(node)) return;
    else if (was.cloneNode().isEqualNode(node.cloneNode())) updateChildren(was, node);
    else was.replaceWith(node);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

function follow() {
  for (const field of filters.querySelectorAll("[name]")) {
    field.value = chosen().get(field.name) ?? "";
    narrow.open ||= Boolean(field.value);
  }
  refresh();
}

function filter(fields) {
  choose([...fields, ["before", ""], ["after", ""]]);
}

main.addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.parentNode;
  if (details) unfolded.set(nameOf(details), !details.open);
  const { set, to } = event.target.closest("[data-set]")?.dataset ?? {};
  if (!set) return;
  event.preventDefault();
  scrollTarget = { trace: to ? "trace" : "operations", before: "operations", after: "actors" }[set];
  if (chosen().get(set) === to) refresh();
  else choose([[set, to]]);
});
enter.addEventListener("submit", (event) => {
  event.preventDefault();
  const secret = token.value.trim();
  token.value = "";
  if (!/^[!-~]+$/.test(secret)) return say("That is not a token.");
  sessionStorage.setItem("token", secret);
  refresh();
});
filters.addEventListener("submit", (event) => {
  event.preventDefault();
  filter(new FormData(filters));
});
filters.addEventListener("change", () => filter(new FormData(filters)));
filters.addEventListener("reset", () => {
  filter([...new FormData(filters).keys()].map((name) => [name, ""]));
});
leave.addEventListener("click", () => signOut(""));
document.addEventListener("visibilitychange", refresh);
addEventListener("hashchange", follow);
follow();

"use strict";
// The server renders every page. This script only asks for the same page again and copies over what has changed:
// while a run goes on, and when a filter changes.
const REFRESH_MILLISECONDS = 2000;
const TYPING_MILLISECONDS = 200;
const $ = (selector) => document.querySelector(selector);

// Changes `node` in place to match `fresh`, so that focus, scrolling, typed text and opened parts stay as they are.
function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  const isOurs = (name) => name !== "open";
  for (const name of node.getAttributeNames().filter(isOurs)) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (isOurs(name)) node.setAttribute(name, value);
  if (node.matches("select") && sameOptions(node, fresh)) return;

  const wanted = [...fresh.childNodes];
  const wantedIds = new Set(wanted.map((child) => child.id));
  for (const child of [...node.children]) if (child.id && !wantedIds.has(child.id)) child.remove();
  let place = node.firstChild;
  for (const child of wanted) {
    const match = findMatch(place, child);
    if (!match) {
      node.insertBefore(child, place);
      continue;
    }
    while (place !== match) place = removeAndGoOn(place);
    update(match, child);
    place = match.nextSibling;
  }
  while (place) place = removeAndGoOn(place);
}

// A node with an id is looked for among all that follow. Any other must be the very next.
function findMatch(from, fresh) {
  const matches = (node) => node.nodeName === fresh.nodeName && node.id === fresh.id;
  let node = from;
  while (fresh.id && node && !matches(node)) node = node.nextSibling;
  return node && matches(node) ? node : null;
}

function removeAndGoOn(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function sameOptions(select, fresh) {
  const values = ({ options }) => JSON.stringify([...options].map((option) => option.value));
  return values(select) === values(fresh);
}

let request, timer;
function refresh() {
  clearTimeout(timer);
  request?.abort();
  // Unlike DOMParser, this parses a page without a Trusted Types policy. It runs none of its scripts.
  request = Object.assign(new XMLHttpRequest(), { responseType: "document" });
  request.addEventListener("load", () => {
    const fresh = request.response?.querySelector("main");
    $("#offline").hidden = Boolean(fresh);
    if (fresh) {
      update($("main"), fresh);
      document.title = request.response.title;
    }
    refreshLater();
  });
  request.addEventListener("error", () => {
    $("#offline").hidden = false;
    refreshLater();
  });
  request.open("GET", location.pathname + location.search);
  request.send();
}

function refreshLater() {
  clearTimeout(timer);
  if ($("[data-live]")) timer = setTimeout(() => (document.hidden ? refreshLater() : refresh()), REFRESH_MILLISECONDS);
}

// The filters are kept in the address, so that it can be passed on.
function filter(event) {
  const form = event.target.closest("#cell-filters");
  if (!form) return;
  event.preventDefault();
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value)).toString();
  history.replaceState(null, "", location.pathname + (query && `?${query}`));
  request?.abort();
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_MILLISECONDS);
}

document.addEventListener("input", filter);
document.addEventListener("submit", filter);
refreshLater();

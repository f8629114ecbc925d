// Runs in every document before the page's own scripts. It notes what only the page can see: whether it is still
// drawing, and which elements listen to the mouse. page_activity.py and page_marks.js read it.
(() => {
  const QUIET_MS = 100;
  const SHORT_MS = 1000; // a longer timer more often removes a message than draws one
  const MOUSE_EVENT = /^(click|dblclick|(mouse|pointer)(down|up|over|enter))$/;
  const LOADING = /^\s*(loading|please wait)([^.…\n]{0,30}(\.\.\.|…))?\s*$/im;

  let changedAt = -Infinity;
  const changed = () => (changedAt = performance.now());
  const observer = new MutationObserver(changed);
  const observe = (root) =>
    observer.observe(root, { subtree: true, childList: true, characterData: true, attributes: true });
  addEventListener("DOMContentLoaded", () => {
    observe(document);
    if (document.scripts.length) changed();
  });
  addEventListener("scroll", changed, true);

  // A closed shadow root would hide what a person can see.
  const attachShadow = Element.prototype.attachShadow;
  Element.prototype.attachShadow = function (options) {
    const root = attachShadow.call(this, { ...options, mode: "open" });
    observe(root);
    return root;
  };

  const timers = new Set();
  let timerDepth = 0; // a timer that keeps setting itself again is a clock, and is not waited for
  const { setTimeout, clearTimeout } = window;
  window.setTimeout = (callback, delay, ...rest) => {
    if (typeof callback !== "function") return setTimeout(callback, delay, ...rest);
    const depth = timerDepth + 1;
    const id = setTimeout(() => {
      timers.delete(id);
      timerDepth = depth;
      try {
        callback.apply(window, rest);
      } finally {
        timerDepth = 0;
      }
    }, delay);
    if (depth <= 3 && !(delay > SHORT_MS)) timers.add(id);
    return id;
  };
  window.clearTimeout = window.clearInterval = (id) => {
    timers.delete(id);
    clearTimeout(id);
  };

  // These lead to another document, a tab or a download, which the browser reports only a moment later.
  let departures = [];
  const isLoadable = (url) => /^(https?|blob|data):/.test(url);
  const opensTab = (target) => target && !["_self", "_parent", "_top"].includes(target);
  window.navigation?.addEventListener("navigate", (event) => {
    if (!event.destination.sameDocument && isLoadable(event.destination.url)) departures.push(event);
  });
  window.navigation?.addEventListener("navigatesuccess", () => (departures = []));
  const onClick = (event) => {
    const link = event.composedPath().find((node) => node instanceof HTMLAnchorElement);
    if (link && isLoadable(link.href) && opensTab(link.target)) departures.push(event);
  };
  addEventListener("click", onClick, true);
  addEventListener("submit", (event) => opensTab(event.target.getAttribute("target")) && departures.push(event), true);
  const open = window.open;
  window.open = (...given) => {
    departures.push({ defaultPrevented: false });
    return open.apply(window, given);
  };

  const mouseTargets = new WeakSet();
  const listen = EventTarget.prototype.addEventListener;
  EventTarget.prototype.addEventListener = function (type, ...rest) {
    if (this instanceof Element && MOUSE_EVENT.test(type)) mouseTargets.add(this);
    return listen.call(this, type, ...rest);
  };

  const isShortAnimation = (animation) =>
    animation.playState === "running" && animation.effect?.getComputedTiming().endTime <= SHORT_MS;

  const shows = (root, selector) =>
    [...root.querySelectorAll(selector)].some((element) => element.checkVisibility({ visibilityProperty: true }));

  // A document that a script writes may never be closed.
  const isBeingFetched = () => wasFetched && document.readyState !== "complete";
  const wasFetched = location.href !== "about:blank";

  function looksUnfinished() {
    if (!document.body || !document.scripts.length) return false;
    const text = document.body.innerText;
    if (LOADING.test(text) || shows(document, "[aria-busy=true]")) return true;
    if (text.trim() || window !== top) return false;
    const hasShadow = [...document.body.querySelectorAll("*")].some((element) => element.shadowRoot);
    return !hasShadow && !shows(document, "canvas, img, iframe, video, input, textarea, button, [contenteditable]");
  }

  let staysUnfinished = false;
  window[Symbol.for("conch")] = {
    mouseTargets,
    forgetChanges: () => observer.takeRecords(),
    stopWaiting: () => (staysUnfinished = true),
    state() {
      // The whole page is read at once, so a frame that waits to be scrolled to would never load.
      for (const frame of document.querySelectorAll("iframe[loading=lazy]")) {
        frame.loading = "eager";
        changed();
      }
      const departing = departures.splice(0).some((event) => !event.defaultPrevented);
      const drawing =
        timers.size > 0 || performance.now() - changedAt < QUIET_MS || document.getAnimations().some(isShortAnimation);
      const loading = !staysUnfinished && (isBeingFetched() || looksUnfinished());
      return { departing, drawing, loading };
    },
  };
})();

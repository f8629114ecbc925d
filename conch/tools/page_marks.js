// Playwright's snapshot leaves out some things that a person can see or use. While it is taken, "mark" gives them a
// role or a size, and returns their boxes. "restore" then undoes that, and returns the passwords to mask.
(step) => {
  const UNDO = Symbol.for("conch.undo");
  const activity = window[Symbol.for("conch")];
  const MAX_LABEL = 200; // an element with more text that listens to the mouse does so for its children
  const HANDLERS = ["onclick", "ondblclick", "onmousedown", "onmouseover", "onmouseenter"];
  const REVEALING = ["display", "visibility", "opacity", "height", "max-height", "left", "transform"];
  const SHOWN = { display: "inline-block", visibility: "inherit", position: "absolute", opacity: "0" };
  const SIZED = { "min-width": "1px", "min-height": "1px", transform: "none", "pointer-events": "auto" };

  const roots = [document];
  const elements = [];
  for (const root of roots) {
    for (const element of root.querySelectorAll("*")) {
      elements.push(element);
      if (element.shadowRoot) roots.push(element.shadowRoot);
    }
  }

  for (const undo of window[UNDO] ?? []) undo();
  window[UNDO] = [];
  activity?.forgetChanges();
  if (step === "restore") return elements.filter((one) => one.matches("input[type=password]")).map((one) => one.value);

  function giveRole(element, role) {
    if (element.hasAttribute("role")) return;
    element.setAttribute("role", role);
    window[UNDO].push(() => element.removeAttribute("role"));
  }

  function isUsable(element) {
    const { width, height } = element.getBoundingClientRect();
    const style = getComputedStyle(element);
    return width > 0 && height > 0 && style.visibility === "visible" && style.pointerEvents !== "none";
  }

  function reveal(input) {
    if (isUsable(input)) return;
    const before = input.hasAttribute("style") ? input.style.cssText : null;
    for (const [name, value] of Object.entries({ ...SHOWN, ...SIZED })) input.style.setProperty(name, value, "important");
    window[UNDO].push(() => {
      input.style.cssText = before ?? "";
      if (before === null) input.attributes.removeNamedItem("style");
    });
  }

  function isEditor(element) {
    if (!element.isContentEditable || element === document.documentElement) return false;
    return element === document.body || !element.parentElement?.isContentEditable;
  }

  // Finds the `.menu` of each rule such as `.menu:hover > ul { display: block }`.
  function addHoverTargets(root, sheet, found) {
    for (const rule of sheet.cssRules ?? []) {
      addHoverTargets(root, rule.styleSheet ?? rule, found);
      if (!rule.selectorText?.includes(":hover")) continue;
      if (!REVEALING.some((name) => rule.style.getPropertyValue(name))) continue;
      for (const selector of rule.selectorText.split(",")) {
        const target = selector.match(/^(.+?):hover\s+\S/)?.[1].replace("&", rule.parentRule?.selectorText ?? "");
        if (target && CSS.supports(`selector(${target})`)) root.querySelectorAll(target).forEach((one) => found.add(one));
      }
    }
  }

  const hoverTargets = new Set();
  for (const root of roots) {
    for (const sheet of [...root.styleSheets, ...root.adoptedStyleSheets]) {
      try {
        addHoverTargets(root, sheet, hoverTargets);
      } catch {} // the rules of another origin's sheet cannot be read
    }
  }

  // The snapshot folds such an element into the text around it.
  const isInlineText = (element) =>
    element.matches("span, i, b, u, small, abbr, a:not([href])") &&
    element.childNodes.length === 1 &&
    element.firstChild.nodeType === Node.TEXT_NODE;

  function takesMouse(element) {
    if (element.matches("html, body") || element.isContentEditable) return false;
    const listens = activity?.mouseTargets.has(element) || HANDLERS.some((name) => element[name]);
    if (listens || hoverTargets.has(element)) return (element.innerText ?? "").length <= MAX_LABEL;
    const hasPointer = (one) => one && getComputedStyle(one).cursor === "pointer";
    return isInlineText(element) && hasPointer(element) && !hasPointer(element.parentElement);
  }

  const described = [];
  const targets = [];
  for (const element of elements) {
    if (element.matches("canvas")) {
      giveRole(element, "figure");
      described.push(element);
    } else if (element.matches("input[type=file]")) {
      reveal(element);
      described.push(element);
    } else if (element.matches("input[type=checkbox], input[type=radio]")) {
      if ([...element.labels].some(isUsable)) reveal(element);
    } else if (isEditor(element)) {
      giveRole(element, "textbox");
      described.push(element);
    } else if (takesMouse(element)) {
      if (isInlineText(element)) giveRole(element, "button");
      targets.push(element);
    }
  }
  activity?.forgetChanges();

  function boxOf(element) {
    const { x, y, width, height } = element.getBoundingClientRect();
    return [x, y, width, height].map(Math.round).join(",");
  }
  return { described: described.map(boxOf), targets: targets.map(boxOf) };
}

// Builds DOM elements. Text always becomes a text node, so text from a cluster or from Git cannot inject HTML.

const SVG_TAGS = new Set(["svg", "g", "path", "rect", "circle", "text", "title"]);

/** Creates an element. `spec` is a tag with its classes, such as "p.quiet". A plain object sets attributes. */
export function h(spec, ...content) {
  const [tag, ...classes] = spec.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  for (const part of content.flat(Infinity)) {
    if (part?.constructor !== Object) {
      if (part || part === 0) element.append(part);
      continue;
    }
    for (const [name, value] of Object.entries(part)) {
      if (name.startsWith("on")) element[name] = value;
      else if (value !== false) element.setAttribute(name, value);
    }
  }
  return element;
}

/** Replaces the content if it differs, and keeps the keyboard's focus and the scroll position. */
export function show(container, ...content) {
  const fresh = h("div", content);
  if (container.firstChild?.isEqualNode(fresh)) return;
  const identity = (it) => it.getAttribute("href") ?? it.textContent;
  const focused = container.contains(document.activeElement) && identity(document.activeElement);
  const scrolled = [...container.querySelectorAll(".card")].map((it) => it.scrollLeft);
  container.replaceChildren(fresh);
  for (const [index, card] of container.querySelectorAll(".card").entries()) card.scrollLeft = scrolled[index] ?? 0;
  if (focused)
    [...container.querySelectorAll("a, button, g")]
      .find((it) => identity(it) === focused)
      ?.focus({ preventScroll: true });
}

const TONES = {
  good: ["Synced", "Healthy", "Connected", "Keep", "Hand over", "Gone", "Create"],
  warn: [
    "OutOfSync",
    "Progressing",
    "Suspended",
    "Terminating",
    "Deleting",
    "Wait",
    "Needs approval",
    "Leftover",
    "Held",
    "Update",
  ],
  bad: ["Degraded", "Missing", "Delete", "Failed", "Stuck", "Unreachable", "Stalled"],
};

export const tone = (word) => Object.keys(TONES).find((it) => TONES[it].includes(word)) ?? "plain";
export const badge = (word, own = tone(word)) => h(`span.badge.${own}`, word);
export const note = (text, own = "quiet") => h(`div.card.note.${own}`, { role: own === "bad" ? "alert" : false }, text);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const link = (text, ...path) => h("a", { href: address(...path) }, text);
export const address = (...path) => `#/${path.map(encodeURIComponent).join("/")}`;
export const objectName = ({ kind, namespace, name }) => `${kind} ${namespace && `${namespace}/`}${name}`;
export const short = (revision) => revision.replaceAll(/\b([0-9a-f]{7})[0-9a-f]{33,}/g, "$1");
export const time = (text) => (text ? new Date(text).toLocaleString() : "");

export function table(header, rows, whenEmpty) {
  if (!rows.length) return note(whenEmpty);
  const head = h(
    "thead",
    h(
      "tr",
      header.map((it) => h("th", { scope: "col" }, it)),
    ),
  );
  return h(
    "div.card",
    h(
      "table",
      head,
      h(
        "tbody",
        rows.map((row) =>
          h(
            "tr",
            row.map((it) => h("td", it)),
          ),
        ),
      ),
    ),
  );
}

export function tabs(entries, current) {
  return entries.map(([text, href]) => h("a", { href, "aria-current": href === current ? "page" : false }, text));
}

export function deadline(application) {
  if (!application.deadline) return "The Application has no deadline.";
  const seconds = Math.max(0, Math.round((new Date(application.deadline) - Date.now()) / 1000));
  const remaining = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
  return `Unmoor removes its finalizer within ${remaining}, even if objects remain.`;
}

export function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    const end = () => {
      signal?.removeEventListener("abort", end);
      resolve();
    };
    signal?.addEventListener("abort", end);
    setTimeout(end, milliseconds);
  });
}

/**
 * Returns an element that shows the result of `load`, or its error.
 * With `every`, the element reloads at that interval, in milliseconds, until `signal` is aborted.
 */
export function loading(what, load, { every, signal } = {}) {
  const container = h("div", note(`Loading ${what}…`));
  (async () => {
    do {
      if (!document.hidden || !every) {
        const again =
          !every && h("p", h("button", { onclick: () => container.replaceWith(loading(what, load)) }, "Try again"));
        show(container, await load().catch((error) => note([`Cannot load ${what}: ${error.message}`, again], "bad")));
      }
      if (every) await pause(every, signal);
    } while (every && !signal.aborted);
  })();
  return container;
}

/** Returns a button that runs `act` once. If `act` fails, the error is shown and the button is enabled again. */
export function action(label, own, act) {
  const outcome = h("div");
  const onclick = async ({ target }) => {
    target.disabled = true;
    const done = await act().then(
      (text) => text && note(text, "good"),
      (error) => {
        target.disabled = false;
        return note(error.message, "bad");
      },
    );
    show(outcome, done);
  };
  return [h("div.row", h(`button.${own}`, { type: "button", onclick }, label)), outcome];
}

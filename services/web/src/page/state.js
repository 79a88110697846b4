// Holds the page's copy of the fleet's state. A stream keeps the Applications up to date. The other lists are polled,
// because a browser allows only a few open connections to one server.

import { list, stream } from "./api.js";
import { pause } from "./dom.js";

const POLL = 3000;

/** Each list is null until it is first loaded. If a later load fails, the list keeps its old content. */
export const fleet = { applications: null, clusters: null, leftovers: null, sets: null, errors: {} };
const changes = new EventTarget();
let isDue = false;

export const keyOf = ({ namespace, name }) => `${namespace}/${name}`;

/** Calls `draw` now, and again whenever the state changes, until `signal` is aborted. */
export function follow(draw, signal) {
  changes.addEventListener("change", draw, { signal });
  draw();
}

function changed() {
  if (isDue) return;
  isDue = true;
  setTimeout(() => {
    isDue = false;
    changes.dispatchEvent(new Event("change"));
  }, 100);
}

async function keep(what, period, read) {
  for (;;) {
    if (!document.hidden) {
      await read().catch((error) => {
        if (!document.hidden) fleet.errors[what] = error.message;
      });
      changed();
    }
    await pause(period);
  }
}

async function watchApplications() {
  const [known, hidden] = [new Map(), new AbortController()];
  document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
  try {
    for await (const batch of stream("ApplicationService/WatchApplications", { allNamespaces: true }, hidden.signal)) {
      for (const news of batch) {
        if (news.changed) known.set(keyOf(news.changed.ref), news.changed);
        if (news.removed) known.delete(keyOf(news.removed.ref));
        if (news.caughtUp) [fleet.applications, fleet.errors.applications] = [known, undefined];
      }
      changed();
    }
  } finally {
    hidden.abort();
  }
}

export function start() {
  keep("applications", 1000, watchApplications);
  for (const [what, ...call] of [
    ["clusters", "ClusterService/ListClusters", "clusters"],
    ["leftovers", "ApplicationService/ListLeftovers", "leftovers"],
    ["sets", "ApplicationSetService/ListApplicationSets", "applicationSets", { allNamespaces: true }],
  ]) {
    keep(what, POLL, async () => {
      [fleet[what], fleet.errors[what]] = [await list(...call), undefined];
    });
  }
}

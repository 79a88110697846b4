// Shows one Application: its tree, diff, history and events, with buttons to sync, approve and delete.

import { all, call } from "./api.js";
import { address, badge, h, loading, note, objectName, short, show, table, tabs, time } from "./dom.js";
import { syncOf } from "./fleet.js";
import { graph } from "./graph.js";
import { approvalView, deletionView, syncView } from "./plans.js";
import { fleet, follow, keyOf } from "./state.js";

const MOST_EVENTS = 200;
const SIGNS = { "+": "good", "-": "bad", "@": "plain" };

function treeView(application, signal) {
  const load = async () => {
    const parts = await all("WatcherService/GetTree", { application }).catch((error) =>
      error.reason === "NotFound" ? [] : Promise.reject(error),
    );
    const own = fleet.applications?.get(keyOf(application)) ?? { ref: application, health: { status: "Unknown" } };
    return parts.length ? graph(own, parts) : note("This Application has not applied any objects.");
  };
  return loading("the tree", load, { every: 2000, signal });
}

function diffView(application, signal) {
  const one = ({ object, diff }) => [
    h("h2", objectName(object)),
    h(
      "div.card",
      h(
        "pre",
        diff
          .trimEnd()
          .split("\n")
          .map((line) => h(`span.${SIGNS[line[0]] ?? "same"}`, line)),
      ),
    ),
  ];
  const load = async () => {
    const diffs = await all("ApplicationService/DiffApplication", { application });
    return diffs.length ? diffs.map(one) : note("The cluster matches Git.", "good");
  };
  // The diff is refreshed rarely, because each comparison sends requests to Git and to the cluster.
  return loading("the diff", load, { every: 15_000, signal });
}

function historyView(application, signal) {
  const source = (it) => `${it.repoUrl} ${it.chart || it.path} at ${it.targetRevision}`;
  const row = (it) => [
    it.number,
    time(it.syncTime),
    h("code", short(it.revision)),
    it.sources.map(source).join(", ") + (it.rollback ? ` (rollback to ${it.rollback})` : ""),
  ];
  const load = async () =>
    table(
      ["Sync", "Time", "Revision", "Source"],
      (await call("ApplicationService/GetApplication", { application })).history.toReversed().map(row),
      "This Application has not been synced yet.",
    );
  return loading("the history", load, { every: 3000, signal });
}

function eventsView(application, signal) {
  const row = ({ event }) => [time(event.time), event.subject.split(".").slice(2, 4).join(" "), event.message];
  const load = async () => {
    const events = await all("ApplicationService/StreamEvents", {
      filter: `*.*.${application.namespace}.${application.name}`,
    });
    return table(
      ["Time", "Event", "Message"],
      events.slice(-MOST_EVENTS).toReversed().map(row),
      "No events are stored for this Application.",
    );
  };
  return loading("the events", load, { every: 3000, signal });
}

const TABS = new Map([
  ["tree", treeView],
  ["diff", diffView],
  ["history", historyView],
  ["events", eventsView],
]);
const DEEDS = new Map([
  ["sync", syncView],
  ["approve", approvalView],
  ["delete", deletionView],
]);

function summary(ref, at) {
  const it = fleet.applications?.get(keyOf(ref));
  if (!it)
    return [
      h("div.row", h("h1", ref.name)),
      h("p.quiet", fleet.applications ? `There is no Application ${keyOf(ref)}, or you may not list it.` : "Loading…"),
    ];
  const facts = {
    Namespace: ref.namespace,
    Project: it.project,
    Cluster: it.cluster,
    Source: `${it.repoUrl} ${it.path || it.sources[0].chart} at ${it.targetRevision}`,
    Revision: short(it.revision),
  };
  const deed = (text, name, spec = "a.button") => h(spec, { href: at(name) }, text);
  const deeds = it.deleteTime
    ? deed("Follow the deletion", "delete")
    : [
        it.reason === "ApprovalRequired" && deed("Approve…", "approve"),
        deed("Sync…", "sync"),
        deed("Delete…", "delete", "a.button.bad"),
      ];
  return [
    h("div.row", h("h1", ref.name), badge(syncOf(it)), badge(it.health.status), h("span.push"), deeds),
    h(
      "dl",
      Object.entries(facts).map(([name, value]) => h("div", h("dt", name), h("dd", value || "none"))),
    ),
    it.warning && note([h("strong", "Warning"), " ", it.warning], "warn"),
    !it.ready && it.message && !it.deleteTime && note([h("strong", it.reason), " ", it.message], "warn"),
  ];
}

export function applicationView({ parts: [namespace, name, tab = "tree"], signal }) {
  const [ref, head] = [{ namespace, name }, h("div")];
  const at = (place) => address("app", namespace, name, place);
  follow(() => show(head, summary(ref, at)), signal);
  const entries = [...TABS.keys()].map((it) => [it[0].toUpperCase() + it.slice(1), at(it)]);
  const view = TABS.get(tab) ?? DEEDS.get(tab) ?? (() => note("There is no such page."));
  return [head, h("nav", { "aria-label": "Views" }, tabs(entries, at(tab))), view(ref, signal)];
}

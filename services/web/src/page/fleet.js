// Shows the lists: the items that need attention, the Applications, the clusters and the leftovers.

import { badge, counted, deadline, h, link, note, short, show, table, time } from "./dom.js";
import { fleet, follow, keyOf } from "./state.js";

/** Only this many rows are drawn, so that the page is as quick at 5,000 Applications as at 50. */
const PAGE = 100;
const MOST_CONCERNS = 6;
/** A teardown that has lasted this many milliseconds is shown as stuck. */
const STUCK_AFTER = 10_000;

export const syncOf = (application) => (application.deleteTime ? "Terminating" : application.syncStatus);
const appLink = ({ ref }, ...more) => link(ref.name, "app", ref.namespace, ref.name, ...more);
const waiting = (what) => note(fleet.errors[what] ? `The ${what} cannot be loaded.` : `Loading the ${what}…`);

function concerns() {
  const applications = [...fleet.applications.values()];
  const stuck = applications.filter((it) => it.deleteTime && Date.now() - new Date(it.deleteTime) > STUCK_AFTER);
  const isForApproval = (it) => it.reason === "ApprovalRequired";
  return [
    [
      "Stuck",
      stuck.sort((a, b) => (a.deadline ?? "z").localeCompare(b.deadline ?? "z")),
      (it) => [appLink(it, "delete"), [h("strong", deadline(it)), " ", it.blockedBy]],
      "#/?sync=Terminating",
    ],
    [
      "Needs approval",
      applications.filter(isForApproval),
      (it) => [appLink(it, "approve"), it.message],
      "#/?q=ApprovalRequired",
    ],
    [
      "Needs approval",
      (fleet.sets ?? []).filter(isForApproval),
      (it) => [link(`ApplicationSet ${it.ref.name}`, "set", it.ref.namespace, it.ref.name), it.message],
    ],
    [
      "Unreachable",
      (fleet.clusters ?? []).filter((it) => it.problem && it.problem.reason !== "ClusterConnecting"),
      (it) => [link(`Cluster ${it.name}`, "clusters"), it.problem.message],
      "#/clusters",
    ],
    [
      "Leftover",
      fleet.leftovers ?? [],
      (it) => [
        link(it.application.name, "leftover", it.name),
        `${counted(it.objectCount, "object")} on ${it.cluster}: ${it.explanation}`,
      ],
      "#/leftovers",
    ],
  ].flatMap(([kind, all, describe, href]) => {
    const shown = href ? all.slice(0, MOST_CONCERNS) : all;
    const rest =
      all.length > shown.length ? [[badge(kind), h("a", { href }, `${all.length - shown.length} more`), ""]] : [];
    return [...shown.map((it) => [badge(kind), ...describe(it)]), ...rest];
  });
}

function matching(query) {
  const words = (query.get("q") ?? "").toLowerCase().split(/\s+/);
  const is = (filter, value) => !query.get(filter) || query.get(filter) === value;
  const hasWords = (it) => {
    const labels = Object.entries(it.labels).map((pair) => pair.join("="));
    const text = [keyOf(it.ref), it.cluster, it.project, it.repoUrl, it.path, it.reason, ...labels]
      .join(" ")
      .toLowerCase();
    return words.every((word) => text.includes(word));
  };
  const found = [...fleet.applications.values()].filter(
    (it) => is("sync", syncOf(it)) && is("health", it.health.status) && is("cluster", it.cluster) && hasWords(it),
  );
  return found.sort((a, b) => a.ready - b.ready || (a.ref.name < b.ref.name ? -1 : 1));
}

export function fleetView({ query, signal }) {
  const [top, clusters, results] = [h("div"), h("div"), h("div")];
  const choose = (name, value) => {
    query.delete("page");
    if (value) query.set(name, value);
    else query.delete(name);
    history.replaceState(null, "", `#/?${query}`);
    draw();
  };
  const filter = (name, values) => {
    const options = ["", ...values].map((value) =>
      h("option", { value, selected: value === query.get(name) }, value || `Any ${name}`),
    );
    return h("select", { "aria-label": name, onchange: ({ target }) => choose(name, target.value) }, options);
  };
  const chip = ({ name, problem }) => {
    const isChosen = query.get("cluster") === name;
    return h(
      "button",
      { "aria-pressed": String(isChosen), onclick: () => choose("cluster", isChosen ? "" : name) },
      name,
      " ",
      badge(problem ? "Unreachable" : "Connected"),
    );
  };
  const draw = () => {
    if (!fleet.applications) return show(results, waiting("applications"));
    const isWhole = fleet.clusters && fleet.leftovers && fleet.sets;
    show(top, table(["What", "Where", "Why"], concerns(), isWhole ? "Nothing needs attention." : "Loading…"));
    const known = (fleet.clusters ?? []).toSorted(
      (a, b) => (b.name === query.get("cluster")) - (a.name === query.get("cluster")) || !a.problem - !b.problem,
    );
    show(
      clusters,
      h("div.row", known.slice(0, 12).map(chip), known.length > 12 && link(`All ${known.length} clusters`, "clusters")),
    );
    const found = matching(query);
    const page = Math.min(Math.max(Number(query.get("page")) || 0, 0), Math.max(0, Math.ceil(found.length / PAGE) - 1));
    const row = (it) => [
      appLink(it),
      it.ref.namespace,
      it.cluster,
      badge(syncOf(it)),
      badge(it.health.status),
      h("code", short(it.revision)),
      it.ready ? "" : it.message,
    ];
    const none = fleet.applications.size
      ? "No Application matches."
      : "There are no Applications yet. Apply one to the hub with kubectl, and it will appear here.";
    const turn = (label, to) =>
      h("button", { disabled: to < 0 || to * PAGE >= found.length, onclick: () => choose("page", String(to)) }, label);
    show(
      results,
      table(
        ["Name", "Namespace", "Cluster", "Sync", "Health", "Revision", "Message"],
        found.slice(page * PAGE, (page + 1) * PAGE).map(row),
        none,
      ),
      h(
        "div.row",
        h("span.quiet", `${found.length.toLocaleString("en")} of ${counted(fleet.applications.size, "Application")}`),
        found.length > PAGE && [
          h("span.push.quiet", `Page ${page + 1}`),
          turn("Previous", page - 1),
          turn("Next", page + 1),
        ],
      ),
    );
  };
  follow(draw, signal);
  const search = {
    type: "search",
    placeholder: "Search names, labels and repositories (press /)",
    "aria-label": "Search",
    value: query.get("q") ?? "",
    oninput: ({ target }) => choose("q", target.value),
  };
  return [
    h("h1", "Fleet"),
    h("h2", "Needs attention"),
    top,
    h("h2", "Applications"),
    clusters,
    h(
      "div.row",
      h("input", search),
      filter("sync", ["Synced", "OutOfSync", "Unknown", "Terminating"]),
      filter("health", ["Healthy", "Progressing", "Degraded", "Missing", "Suspended", "Unknown"]),
    ),
    results,
  ];
}

function listView(title, what, signal, draw) {
  const content = h("div");
  follow(() => show(content, fleet[what] ? draw(fleet[what]) : waiting(what)), signal);
  return [h("div.row", h("h1", title)), content];
}

export function clustersView({ signal }) {
  return listView("Clusters", "clusters", signal, (clusters) => {
    const used = Map.groupBy(fleet.applications?.values() ?? [], (it) => it.cluster);
    const row = ({ name, problem, version, server }) => {
      const applications = used.get(name) ?? [];
      const ready = `${applications.filter((it) => it.ready).length} of ${applications.length} ready`;
      return [
        name,
        badge(problem?.reason ?? "Connected", problem ? "bad" : "good"),
        version,
        h("a", { href: `#/?${new URLSearchParams({ cluster: name })}` }, ready),
        problem?.message ?? server,
      ];
    };
    return table(
      ["Name", "State", "Version", "Applications", "Details"],
      clusters.toSorted((a, b) => !a.problem - !b.problem).map(row),
      "You do not have permission to list Clusters.",
    );
  });
}

export function leftoversView({ signal }) {
  const row = (it) => [
    link(keyOf(it.application), "leftover", it.name),
    it.cluster,
    badge(it.state),
    it.objectCount,
    time(it.unregisterTime),
    it.explanation,
  ];
  return listView("Leftovers", "leftovers", signal, (all) =>
    table(
      ["Application", "Cluster", "State", "Objects", "Unregistered since", "Why"],
      all.map(row),
      "No deleted Application has left anything behind.",
    ),
  );
}

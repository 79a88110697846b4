// Starts the page, and shows the view that the URL's fragment names.

import { applicationView } from "./application.js";
import { h, note, show, tabs } from "./dom.js";
import { clustersView, fleetView, leftoversView } from "./fleet.js";
import { leftoverView, setView } from "./plans.js";
import { fleet, follow, start } from "./state.js";

const SECTIONS = [
  ["Fleet", "#/"],
  ["Clusters", "#/clusters"],
  ["Leftovers", "#/leftovers"],
];
const VIEWS = new Map([
  ["", fleetView],
  ["clusters", clustersView],
  ["leftovers", leftoversView],
  ["app", applicationView],
  ["leftover", leftoverView],
  ["set", setView],
]);
const [main, warning] = [document.getElementById("view"), h("div")];
let leaving = new AbortController();

function route() {
  leaving.abort();
  leaving = new AbortController();
  const [path, query] = location.hash.slice(2).split("?");
  const [name, ...parts] = path.split("/").map((it) => new URLSearchParams(`it=${it}`).get("it"));
  const view = VIEWS.get(name) ?? (() => note("There is no such page."));
  document.getElementById("sections").replaceChildren(...tabs(SECTIONS, `#/${name}`));
  document.title = [parts[1] ?? parts[0] ?? name, "Unmoor"].filter(Boolean).join(" · ");
  main.replaceChildren(warning, h("div", view({ parts, query: new URLSearchParams(query), signal: leaving.signal })));
  main.focus({ preventScroll: true });
}

function showConnection() {
  const error = Object.values(fleet.errors).find(Boolean);
  document.getElementById("connection").textContent = error
    ? "Out of date"
    : fleet.applications
      ? "Live"
      : "Connecting…";
  show(warning, error && note(`What you see may be out of date. ${error}`, "bad"));
}

const root = document.documentElement.dataset;
root.theme = localStorage.getItem("theme") ?? "";
document.getElementById("theme").onclick = () => {
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.theme);
};
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target === search) return;
  event.preventDefault();
  search.focus();
});
addEventListener("hashchange", route);
start();
follow(showConnection);
route();

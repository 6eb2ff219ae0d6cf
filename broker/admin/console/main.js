// Shows the page that the address names, and keeps it fresh.
// A page is `{ element, refresh }`, and `refresh` is given the broker's description.

import { get, Refusal } from "./api.js";
import { groupPage, groupsPage } from "./groups.js";
import { overviewPage } from "./overview.js";
import { topicPage } from "./topic.js";

const PAUSE_MS = 1000;
const BUSY_SHARE = 0.2; // of the time, at most, that the broker spends answering one console

const trouble = document.querySelector("#trouble");
let current = null;

function show() {
  const [section, name, ...rest] = partsOf(location.hash);
  if (section === "topics" && name) current = topicPage(name, ...rest);
  else if (section === "groups") current = name === undefined ? groupsPage() : groupPage(name);
  else current = overviewPage();
  document.querySelector("main").replaceChildren(current.element);
  document.querySelector("#to-topics").ariaCurrent = section !== "groups";
  document.querySelector("#to-groups").ariaCurrent = section === "groups";
  document.title = name ? `${name} · cordwood` : "cordwood";
  keepFresh(current);
}

function partsOf(hash) {
  try {
    return hash.split("/").slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
}

async function keepFresh(page) {
  while (page === current) {
    const began = performance.now();
    if (!document.hidden) await refresh(page);
    const pause = Math.max(PAUSE_MS, Math.min((performance.now() - began) / BUSY_SHARE, 10e3));
    await new Promise((resume) => setTimeout(resume, pause));
  }
}

async function refresh(page) {
  let problem = "";
  try {
    const broker = await get(["broker"]);
    const running = broker.brokers.filter((each) => each.running).length;
    const peers = broker.brokers.length > 1 ? ` · ${running} of ${broker.brokers.length} running` : "";
    document.querySelector("#identity").textContent = `broker ${broker.node_id}${peers} · ${broker.version}`;
    await page.refresh(broker);
  } catch (error) {
    if (!(error instanceof Refusal)) console.error(error);
    problem = error instanceof Refusal ? error.message : "The broker does not answer. Trying again.";
  }
  if (page === current) Object.assign(trouble, { textContent: problem, hidden: !problem });
}

addEventListener("hashchange", show);
show();

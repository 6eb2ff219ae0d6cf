// The console: the bar at the top, and the page that the address names.
//
// `base/` has what every page stands on: elements, the address, the API and polling. `parts/` has
// what pages share, such as tables and dialogs. Each other folder is one subject. Pages are Preact
// components, as plain modules with no build step, and use only the documented HTTP API.

import { path } from "./base/address.js";
import { get } from "./base/api.js";
import { BrokerContext } from "./base/broker.js";
import { h, link, render, useLayoutEffect, useRef, useState } from "./base/dom.js";
import { usePolled } from "./base/polling.js";
import { span } from "./base/words.js";
import { AccessPage } from "./cluster/access.js";
import { ClusterPage } from "./cluster/cluster.js";
import { noteTraffic } from "./cluster/traffic.js";
import { GroupPage } from "./groups/group.js";
import { GroupsPage } from "./groups/list.js";
import { QueuesPage } from "./queues/list.js";
import { QueuePage } from "./queues/queue.js";
import { SubjectsPage } from "./schemas/list.js";
import { SubjectPage } from "./schemas/subject.js";
import { TopicsPage } from "./topics/list.js";
import { TopicPage } from "./topics/topic.js";

// By the address's first part: a title, the section's own page, and the page of one thing in it.
const SECTIONS = new Map([
  ["topics", ["Topics", TopicsPage, TopicPage]],
  ["groups", ["Groups", GroupsPage, GroupPage]],
  ["queues", ["Queues", QueuesPage, QueuePage]],
  ["schemas", ["Schemas", SubjectsPage, SubjectPage]],
  ["cluster", ["Cluster", ClusterPage]],
  ["access", ["Access", AccessPage]],
]);

function Console() {
  const [first, name] = path();
  const section = SECTIONS.has(first) ? first : "topics";
  const [title, ListPage, ItemPage] = SECTIONS.get(section);
  const place = JSON.stringify([section, name]);
  const { data: broker, error, late, at } = usePolled(describeBroker, []);
  const [outcome, report] = useState(null);
  const main = useRef();

  useLayoutEffect(() => {
    document.title = `${name ?? title} · cordwood`;
    main.current.focus({ preventScroll: true });
    scrollTo(0, 0);
    report(null);
  }, [place]);

  const stale = Boolean(error || late);
  const page = name !== undefined && ItemPage ? h(ItemPage, { key: place, name })
    : h(ListPage, { key: place });
  return [
    h("div.top", {},
      h("header", {},
        h("a.brand", { href: "#/topics" }, h("img", { src: "console/logo.svg", alt: "" }), "cordwood"),
        h("nav", { "aria-label": "Sections" }, Array.from(SECTIONS, ([id, [text]]) =>
          (id !== "schemas" || broker?.schemas) && link(text, [id], {}, { "aria-current": id === section }))),
        broker && identity(broker)),
      stale && h("p.trouble", { role: "alert" }, trouble(error, at))),
    h("main", { ref: main, tabIndex: -1, class: stale ? "stale" : "" },
      broker && h(BrokerContext.Provider, { value: { ...broker, stale, report } }, page)),
    h("div.outcome", { role: "status" }, outcome && h("div", { class: outcome.failed ? "bad" : "" },
      h("span", {}, outcome.text),
      h("button.button", { onClick: () => report(null) }, "Dismiss"))),
  ];
}

async function describeBroker(signal) {
  const [broker, access] = await Promise.all([get(["broker"], {}, signal), get(["access"], {}, signal)]);
  noteTraffic(broker.traffic);
  return { ...broker, mayWrite: access.allows.includes("write") };
}

function identity({ node_id: id, brokers, version, unwell, mayWrite }) {
  const running = brokers.filter((each) => each.running).length;
  const peers = brokers.length > 1 ? ` · ${running} of ${brokers.length} running` : "";
  return h("span.identity", {},
    unwell.length > 0 && link("Unwell", ["cluster"], {}, { class: "tag bad" }),
    !mayWrite && h("span.tag", {}, "read-only"),
    h("span", {}, `broker ${id}${peers} · ${version}`));
}

function trouble(error, answeredAt) {
  const age = answeredAt ? ` These figures are ${span(Date.now() - answeredAt)} old.` : "";
  return `${error?.message ?? "The broker does not answer."}${age} Trying again.`;
}

const draw = () => render(h(Console), document.querySelector("#console"));
addEventListener("hashchange", draw);
draw();

// Who may connect, what they may do, and how fast: users, ACLs and quotas.

import { get } from "../base/api.js";
import { h } from "../base/dom.js";
import { usePolled } from "../base/polling.js";
import { named, number, size } from "../base/words.js";
import { loaded, section } from "../parts/notices.js";
import { Table } from "../parts/table.js";

const plain = (name) => name.toLowerCase().replaceAll("_", " ");

const COLUMNS = {
  users: [
    { title: "User", kind: "name", value: (user) => named(user.name) },
    { title: "Mechanisms", value: (user) => user.mechanisms.join(", ") },
  ],
  acls: [
    { title: "Principal", kind: "name", value: (acl) => named(acl.principal) },
    {
      title: "Permission", value: (acl) => acl.permission,
      cell: (acl) => h("span.tag", { class: acl.permission === "DENY" ? "bad" : "good" },
        plain(acl.permission)),
    },
    { title: "Operation", value: (acl) => plain(acl.operation) },
    { title: "Resource", value: (acl) => plain(acl.resource) },
    {
      title: "Name", value: (acl) => `${acl.pattern === "PREFIXED" ? "starts with " : ""}${named(acl.name)}`,
    },
    { title: "From host", value: (acl) => named(acl.host) },
  ],
  quotas: [
    {
      title: "For", kind: "name",
      value: ({ entity }) => Object.entries(entity).map(([type, name]) =>
        (name === null ? `each ${type}` : `${type} ${named(name)}`)).join(", "),
    },
    {
      title: "Limits",
      cell: ({ rates }) => h("div", {}, Object.entries(rates).map(([key, rate]) =>
        h("div", {}, `${key}: ${key.endsWith("byte_rate") ? `${size(rate)}/s` : number(rate)}`))),
    },
  ],
};

export function AccessPage() {
  return [
    h("div.heading", {}, h("h1", {}, "Access")),
    h(List, { name: "users", title: "Users", filter: "Filter users",
      empty: "No SCRAM users. Add one with cordwood users." }),
    h(List, { name: "acls", title: "ACLs", filter: "Filter ACLs", empty: "No ACLs." }),
    h(List, { name: "quotas", title: "Quotas", filter: "Filter quotas",
      empty: "No quotas, so no client is slowed down." }),
  ];
}

function List({ name, title, filter, empty }) {
  const state = usePolled((signal) => get([name], {}, signal), []);
  return section(title, loaded(state, (answer) => [
    answer.enforced === false && h("p.notice", {},
      "ACLs are off, so every client may do everything. authorizer.class.name turns them on."),
    h(Table, { name, columns: COLUMNS[name], rows: answer[name], id: JSON.stringify, filter, empty }),
  ]));
}

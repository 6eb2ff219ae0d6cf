// One subject: a version's text, and how it differs from another's.

import { amend, parameters } from "../base/address.js";
import { get } from "../base/api.js";
import { h, link, useMemo } from "../base/dom.js";
import { usePolled } from "../base/polling.js";
import { download } from "../base/saving.js";
import { counted, named, visible } from "../base/words.js";
import { choice } from "../parts/fields.js";
import { loaded } from "../parts/notices.js";
import { difference } from "./difference.js";

const SIGNS = { same: " ", ins: "+", del: "-" };
const ENDINGS = { AVRO: "avsc", PROTOBUF: "proto", JSON: "json" };

export function SubjectPage({ name }) {
  const state = usePolled((signal) => get(["subject"], { name }, signal), [name]);
  const subject = state.error?.status !== 404 && state.data;
  return [
    h("div.heading", {}, h("h1", {}, named(name)), subject && [
      h("span.tag", {}, subject.format),
      h("span.faint", {}, counted(subject.versions.length, "version"),
        ` · compatibility ${subject.compatibility} · mode ${subject.mode}`),
    ]),
    loaded(state, () => h(Versions, subject)),
  ];
}

function Versions({ name, versions, latest_version: latest }) {
  const find = (wanted) => versions.find((each) => each.version === Number(wanted));
  const { version: wanted, against } = parameters();
  const shown = find(wanted) ?? find(latest);
  const other = against === undefined ? versions[versions.indexOf(shown) - 1] : find(against);
  const lines = useMemo(() => difference((other ?? shown).text.split("\n"), shown.text.split("\n")),
    [other?.text, shown.text]);
  const count = (kind) => counted(lines.filter(([each]) => each === kind).length, "line");
  const option = ({ version, id, deleted }) =>
    [version, `Version ${version}, id ${id}${deleted ? ", deleted" : ""}`];
  const save = () => download(`${name}-${shown.version}.${ENDINGS[shown.format]}`, [shown.text]);
  return h("div.card", {},
    h("div.fields.versions", {},
      choice("Show",
        { value: shown.version, onChange: ({ target }) => amend({ version: target.value, against: null }) },
        versions.map(option)),
      choice("Compare with",
        { value: other?.version ?? "none", onChange: ({ target }) => amend({ against: target.value }) },
        [["none", "Nothing"], ...versions.filter((each) => each !== shown).map(option)]),
      h("span.row.push", {},
        other && h("span.faint", {}, `${count("ins")} added, ${count("del")} removed`),
        h("button.button", { onClick: save }, "Download"))),
    shown.references.map((each) =>
      h("p", {}, `${visible(each.name)} is `, link(`version ${each.version} of ${named(each.subject)}`,
        ["schemas", each.subject], { version: each.version }))),
    h("pre.data.difference", { tabIndex: 0 }, lines.map(([kind, text]) =>
      h(kind === "same" ? "span" : kind, { "data-sign": SIGNS[kind] }, `${visible(text)}\n`))));
}

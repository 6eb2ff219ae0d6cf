// A topic's settings: where each comes from, and what a change would free before it is saved.

import { post, send } from "../base/api.js";
import { useBroker } from "../base/broker.js";
import { h, useState } from "../base/dom.js";
import { useLoaded } from "../base/polling.js";
import { counted, size, span } from "../base/words.js";
import { Action, ActionForm } from "../parts/actions.js";
import { checkbox, field } from "../parts/fields.js";
import { loaded } from "../parts/notices.js";
import { Table } from "../parts/table.js";

const TYPING_MS = 300; // a preview can read the whole topic, so it waits for a pause

export function SettingsTab({ topic }) {
  const label = useBroker().mayWrite ? "Edit" : "What if";
  const isDefault = (setting) => setting.origin === "default";
  const columns = [
    { title: "Setting", kind: "name", value: (each) => each.key },
    {
      title: "Value", value: (each) => each.value,
      cell: (each) => h("span.row", {}, h("span.data", {}, each.value), meaning(each.key, each.value)),
    },
    {
      title: "Where it is set", value: (each) => each.origin,
      cell: (each) => h(isDefault(each) ? "span.faint" : "strong", {}, each.origin),
    },
    {
      title: "", kind: "action",
      cell: (setting) => h(Action, { label, name: `${label} ${setting.key}`, kind: "small", form: EditSetting,
        readOnly: true, topic, setting }),
    },
  ];
  const rows = [...topic.settings].sort((a, b) => isDefault(a) - isDefault(b));
  return h("div.card", {},
    h(Table, { name: "settings", columns, rows, id: (each) => each.key, filter: "Filter settings" }));
}

function meaning(key, text) {
  const value = Number(text);
  const show = key.endsWith(".ms") ? span : key.endsWith(".bytes") ? size : null;
  return show && value >= 1000 && h("span.faint", {}, value > 2 ** 62 ? "no limit" : show(value));
}

function EditSetting({ topic, setting: { key, value: present, default: inherited, doc }, close }) {
  const { mayWrite } = useBroker();
  const [typed, setTyped] = useState(present ?? "");
  const [inherits, setInherits] = useState(false);
  const value = inherits ? inherited : typed.trim();
  const preview = useLoaded(async (signal) => {
    await new Promise((resume) => setTimeout(resume, TYPING_MS));
    signal.throwIfAborted();
    return post(["topics", topic.name, "explain"], { what_if: { [key]: value ?? "" } });
  }, [value]);

  async function run() {
    await send("PATCH", ["topics", topic.name], { config: { [key]: inherits ? null : value } });
    return inherits ? `${key} follows the broker again.` : `Set ${key} to ${value}.`;
  }

  const destroys = preview.data?.would_free_bytes > 0;
  return h(ActionForm, { title: key, verb: mayWrite && "Save", destroys, ready: Boolean(preview.data), run,
    close },
    doc && h("p.faint", {}, doc),
    field("Value", { value: inherits ? inherited : typed, disabled: inherits,
      onInput: (event) => setTyped(event.target.value) }),
    h("p.hint", {}, meaning(key, value)),
    key in topic.config
      && checkbox("Follow the broker's setting", { onChange: (event) => setInherits(event.target.checked) }),
    h("div.preview", { role: "status" }, loaded(preview, ({ would_free_bytes: bytes, elsewhere, paused }) =>
      h("p.notice", { class: destroys ? "bad" : "" },
        `With this value, cleanup would free ${destroys ? size(bytes) : "nothing"} `,
        `${paused ? "once it is resumed" : "now"}.`,
        elsewhere.length > 0
          && ` That leaves out ${counted(elsewhere.length, "partition")} on other brokers.`))));
}

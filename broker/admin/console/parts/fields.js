// The fields of forms, each with its label.

import { h } from "../base/dom.js";

const PLAIN = { autocomplete: "off", autocapitalize: "off", spellcheck: false };

export function field(label, properties, tag = "input") {
  return h("label.field", {}, h("span", {}, label), h(tag, { ...PLAIN, ...properties }));
}

// `choices` are pairs of a value and its text.
export function choice(label, { chosen, ...properties }, choices) {
  return h("div.field", {}, h("span", { "aria-hidden": true }, label),
    select(label, properties, choices, chosen));
}

function select(label, properties, choices, chosen) {
  return h("select", { "aria-label": label, ...properties },
    choices.map(([value, text]) => h("option", { value, defaultSelected: value === chosen }, text)));
}

export function checkbox(label, properties) {
  return h("label.checkbox", {}, h("input", { type: "checkbox", ...properties }), label);
}

// Bytes, typed as text or as hex. The choice goes by the field's name and `_as`.
export function bytesField(label, { format, ...properties }, tag = "input") {
  return h("div.bytes", {},
    field(label, properties, tag),
    select(`${label} format`, { name: `${properties.name}_as`, disabled: properties.disabled },
      [["", "text"], ["hex", "hex"]], format ?? ""));
}

// A form that is not an action. `submit` gets the fields' values by name.
export function form(kind, submit, ...children) {
  function onSubmit(event) {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)));
  }
  return h(`form.${kind}`, { onSubmit }, ...children);
}

// Lines of NAME=VALUE, as pairs.
export function parsePairs(text) {
  return text.split("\n").filter((line) => line.trim()).map((line) => {
    const [name, value] = line.split(/=(.*)/s);
    if (value === undefined) throw new Error(`“${line}” is not of the form NAME=VALUE.`);
    return [name.trim(), value];
  });
}

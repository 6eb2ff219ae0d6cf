// Builds elements. A string only ever becomes a text node, so no name or value can become markup.

export function h(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  if (classes.length) element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

// Leaves the container alone if nothing changed, which keeps the reader's selection and focus.
export function fill(container, ...children) {
  const fresh = container.cloneNode();
  fresh.append(...present(children));
  if (!fresh.isEqualNode(container)) container.replaceChildren(...fresh.childNodes);
}

function present(children) {
  return children.flat(Infinity).filter((child) => child || child === 0);
}

// A heading that starts with ">" makes a column of numbers.
export function table(headings, rows, whenEmpty) {
  if (!rows.length) return h("p.faint", {}, whenEmpty);
  const cell = (tag, content, column) =>
    h(headings[column].startsWith(">") ? `${tag}.number` : tag, {}, content);
  return h("table", {},
    h("thead", {}, h("tr", {}, headings.map((text, at) => cell("th", text.replace(">", ""), at)))),
    h("tbody", {}, rows.map((row) => h("tr", {}, row.map((each, at) => cell("td", each, at))))));
}

export function address(...parts) {
  return `#/${parts.map(encodeURIComponent).join("/")}`;
}

export function link(text, ...parts) {
  return h("a", { href: address(...parts) }, text);
}

export function button(text, onclick) {
  return h("button.button", { type: "button", onclick }, text);
}

export function form(submit, ...children) {
  return h("form", { onsubmit: (event) => { event.preventDefault(); submit(); } }, children);
}

export function failure(error) {
  return h("p.notice.bad", {}, error.message);
}

// The broker's JSON API. A browser that was asked for the token sends it by itself.

export class Refusal extends Error {}

export function get(parts, query = {}) {
  return ask(parts, `?${new URLSearchParams(query)}`, {});
}

export function post(parts, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return ask(parts, "", { method: "POST", headers, body: JSON.stringify(body) });
}

async function ask(parts, query, options) {
  const path = parts.map(encodeURIComponent).join("/");
  const response = await fetch(`${location.origin}${location.pathname}api/v1/${path}${query}`, options);
  const body = await response.json();
  if (!response.ok) throw new Refusal(body.error.message);
  return body;
}

// The broker's JSON API. A browser that was asked for the token sends it by itself.

const READ_MS = 20e3; // a change has no limit: compaction can take long

export class Refusal extends Error {
  constructor({ code, message }, status) {
    super(message);
    Object.assign(this, { code, status });
  }
}

export class NoAnswer extends Error {}

// Arguments that are undefined or null are left out.
export function get(parts, query = {}, signal = null) {
  const given = new URLSearchParams(Object.entries(query).filter(([, each]) =>
    each !== undefined && each !== null));
  const signals = [AbortSignal.timeout(READ_MS), signal].filter(Boolean);
  return ask(parts, `?${given}`, { signal: AbortSignal.any(signals) }, "The broker does not answer.");
}

export function send(method, parts, body = {}) {
  const options = { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  return ask(parts, "", options, "The broker did not answer, so this may or may not have been done.");
}

export function post(parts, body) {
  return send("POST", parts, body);
}

async function ask(parts, query, options, silence) {
  const base = `${location.origin}${location.pathname}api/v1`;
  let response, body;
  try {
    response = await fetch(`${base}/${parts.map(encodeURIComponent).join("/")}${query}`, options);
    body = await response.json(); // which a proxy's own error page is not
  } catch {
    throw new NoAnswer(silence);
  }
  if (response.ok) return body;
  throw body.error?.code ? new Refusal(body.error, response.status) : new NoAnswer(silence);
}

export function mayPass(error) {
  return error instanceof NoAnswer || error.status === 503;
}

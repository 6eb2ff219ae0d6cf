// The address holds all that a view needs, such as `#/topics/users/records?key=ann`. It lies after
// the `#`, so the console works under any path, and a name such as `..` is not taken for a step.

export function path() {
  try {
    return location.hash.split("?")[0].split("/").slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
}

export function parameters() {
  return Object.fromEntries(new URLSearchParams(location.hash.split(/\?(.*)/)[1]));
}

// Parameters without a value are left out.
export function address(parts, given = {}) {
  const query = String(new URLSearchParams(Object.entries(given).filter(([, each]) => each || each === 0)));
  return `#/${parts.map(encodeURIComponent).join("/")}${query && `?${query}`}`;
}

// The present address, with some parameters changed.
export function changed(changes) {
  return address(path(), { ...parameters(), ...changes });
}

export function go(target) {
  history.pushState(null, "", target);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

// For a change that is too small to be a step in the browser's history.
export function amend(changes) {
  history.replaceState(null, "", changed(changes));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function wholeNumber(text) {
  return Math.max(Math.floor(Number(text)) || 0, 0);
}

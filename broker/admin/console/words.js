// Numbers, times and users' bytes, as people read them.

const SIZES = [["TiB", 2 ** 40], ["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10]];
const SPANS = [["days", 86400e3], ["h", 3600e3], ["min", 60e3]];

export function size(bytes) {
  const [name, unit] = SIZES.find(([, each]) => bytes >= each) ?? ["B", 1];
  return `${Number((Math.max(bytes, 0) / unit).toFixed(1))} ${name}`;
}

export function span(ms) {
  const [name, unit] = SPANS.find(([, each]) => ms >= 2 * each) ?? ["s", 1000];
  return `${Math.round(ms / unit)} ${name}`;
}

export function number(value) {
  return value === null ? "unknown" : value.toLocaleString("en-US");
}

export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function moment(ms) {
  const date = new Date(ms);
  return ms < 0 || isNaN(date) ? String(ms) : date.toISOString().replace("T", " ").replace("Z", "");
}

// Spells out what would be invisible, or would reorder the text around it.
export function visible(text) {
  return text.replace(/[\p{Cc}\p{Cf}]/gu, (character) =>
    character === "\n" ? character : `\\u{${character.codePointAt(0).toString(16)}}`);
}

// Text if the bytes are UTF-8, and otherwise hexadecimal. `whole` is their size before clipping.
export function bytes(base64, whole = 0) {
  const data = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const clipped = data.length < whole;
  const rest = clipped ? `… (${size(whole)} in all)` : "";
  try {
    const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
    return visible(decoder.decode(data, { stream: clipped })) + rest;
  } catch {
    return `0x${Array.from(data, (byte) => byte.toString(16).padStart(2, "0")).join("")}${rest}`;
  }
}

// Numbers, times and users' text, as people read them.

const SIZES = [["TiB", 2 ** 40], ["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10]];
const SPANS = [["days", 86400e3], ["h", 3600e3], ["min", 60e3]];
const MOMENT = /^(\d{4}-\d\d-\d\d)(?:[ T]([\d:.]+) ?(Z|[+-]\d\d:\d\d)?)?$/i;

export function size(bytes) {
  const [name, unit] = SIZES.find(([, each]) => bytes >= each) ?? ["B", 1];
  return `${Number((Math.max(bytes, 0) / unit).toFixed(unit > 1 ? 1 : 0))} ${name}`;
}

export function span(ms) {
  const [name, unit] = SPANS.find(([, each]) => ms >= 2 * each) ?? ["s", 1000];
  return `${number(Math.round(ms / unit))} ${name}`;
}

export function number(value) {
  return value === null ? "unknown" : value.toLocaleString("en-US");
}

export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function sum(items, valueOf = (each) => each) {
  return items.reduce((total, each) => total + valueOf(each), 0);
}

// [0, 1, 2, 5] is "0–2, 5".
export function ranges(numbers) {
  const runs = [];
  for (const each of [...numbers].sort((a, b) => a - b)) {
    if (runs.at(-1)?.[1] === each - 1) runs.at(-1)[1] = each;
    else runs.push([each, each]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first}–${last}`)).join(", ");
}

export function moment(ms) {
  const date = new Date(ms);
  return ms < 0 || isNaN(date) ? String(ms) : date.toISOString().replace("T", " ").replace("Z", "");
}

// The reverse of `moment`. A time without a zone is UTC.
export function parseMoment(text) {
  if (/^\d{10,}$/.test(text)) return Number(text);
  const [, day, time = "00:00", zone = "Z"] = text.match(MOMENT) ?? [];
  const ms = Date.parse(`${day}T${time}${zone}`.toUpperCase());
  if (!(ms >= 0)) throw new Error(`“${text}” is not a time such as 2026-03-01 12:00.`);
  return ms;
}

// Spells out what would be invisible, or would reorder the text around it.
export function visible(text) {
  return text.replace(/[^\P{Cc}\n\t]|\p{Cf}/gu,
    (character) => `\\u{${character.codePointAt(0).toString(16)}}`);
}

// For a name that a client chose, which can be empty.
export function named(text) {
  return text.trim() ? visible(text) : JSON.stringify(text);
}

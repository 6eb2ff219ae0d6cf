// Keys, values and headers: from the API's base64 to what people read, and back from what they type.

import { visible } from "./words.js";

const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;
const DEEPEST_INDENT = 40;

export function fromBase64(base64) {
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}

// `format` is "text" or "hex".
export function typedToBase64(typed, format) {
  const data = format === "hex" ? fromHex(typed) : new TextEncoder().encode(typed);
  return btoa(Array.from(data, (byte) => String.fromCharCode(byte)).join(""));
}

function fromHex(typed) {
  const digits = typed.replace(/0x|[\s:,]/gi, "");
  if (/[^0-9a-f]/i.test(digits) || digits.length % 2) {
    throw new Error("Hex takes two of the digits 0–9 and a–f for each byte, such as 00 ff.");
  }
  return Uint8Array.from(digits.match(/../g) ?? [], (pair) => parseInt(pair, 16));
}

// Null unless the bytes are UTF-8. `clipped` lets the last character be cut short.
export function asText(data, clipped = false) {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(data, { stream: clipped });
  } catch {
    return null;
  }
}

// Small numbers in binary are valid UTF-8 too, and are better read as hex.
export function isReadable(text) {
  return text !== null && !/[\0-\x08]/.test(text);
}

export function asHex(data, separator = "") {
  return Array.from(data, (byte) => byte.toString(16).padStart(2, "0")).join(separator);
}

export function hexDump(data, width) {
  return Array.from({ length: Math.ceil(data.length / width) }, (_, line) => {
    const row = data.subarray(line * width, (line + 1) * width);
    const letters = Array.from(row, (byte) => (byte > 31 && byte < 127 ? String.fromCharCode(byte) : "."));
    const position = (line * width).toString(16).padStart(6, "0");
    return `${position}  ${asHex(row, " ").padEnd(width * 3)} ${letters.join("")}`;
  }).join("\n");
}

// Null unless it is an object or an array. Only white space changes: parsing would round a long.
export function indentedJson(text) {
  try {
    if (!(JSON.parse(text) instanceof Object)) return null;
  } catch {
    return null;
  }
  let depth = 0;
  const newLine = (step) => `\n${"  ".repeat(Math.min((depth += step), DEEPEST_INDENT))}`;
  return text.match(JSON_TOKEN).map((token) => {
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    return token === "," ? token + newLine(0) : token === ":" ? ": " : token;
  }).join("");
}

// For one line of a table. `whole` is the size before clipping.
export function preview(base64, whole) {
  const data = fromBase64(base64);
  const text = asText(data, data.length < whole);
  return (isReadable(text) ? visible(text) : `0x${asHex(data)}`) + (data.length < whole ? "…" : "");
}

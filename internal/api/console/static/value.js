// A value's bytes, and the two notations in which they can be edited.

import { fromBase64, hex } from "./names.js";

export const maxValueBytes = 3 << 19;

export const bytesOf = ({ value = "", value_base64: base64 }) => (base64 ? fromBase64(base64) : new TextEncoder().encode(value));

export const sameBytes = (a, b) => a.length === b.length && a.every((byte, i) => byte === b[i]);

// A text box turns every line ending into LF, so text must keep to LF or to CRLF
// if an edit is to leave its other bytes alone. A byte order mark stays out of the
// box, where one could type in front of it. The result's traits name these unseen parts.
function asText(bytes) {
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return undefined;
  }
  const newline = text.includes("\r") ? "\r\n" : "\n";
  const mark = text.startsWith("\ufeff") ? "\ufeff" : "";
  const lines = text.slice(mark.length).split(newline);
  if (lines.some((line) => /[\0-\x08\n-\x1f]/.test(line))) return undefined;
  return {
    notation: "text",
    source: lines.join("\n"),
    traits: [mark && "a byte order mark", newline === "\r\n" && "CRLF line endings"].filter(Boolean).join(" and "),
    parse: (source) => new TextEncoder().encode(mark + source.replaceAll("\n", newline)),
  };
}

function asHex(bytes) {
  const source = Array.from(bytes, (byte, i) => hex(byte) + (i % 16 === 15 ? "\n" : " ")).join("").trimEnd();
  return { notation: "hex", source, traits: "", parse: parseHex };
}

function parseHex(source) {
  const digits = source.replace(/\s/g, "");
  if (digits.length % 2 || /[^0-9a-f]/i.test(digits)) throw new Error("the value is not hex; write each byte as two of the digits 0-9 and a-f");
  return Uint8Array.from(digits.match(/../g) ?? [], (pair) => parseInt(pair, 16));
}

// notate writes bytes in the wanted notation, or in hex if text cannot hold them.
// The result's parse reads an edited source back.
export const notate = (bytes, wanted = "text") => (wanted === "text" && asText(bytes)) || asHex(bytes);

// beginning returns the first bytes of a value, without cutting a character of UTF-8.
export function beginning(bytes, length) {
  let end = length;
  while (end > length - 3 && (bytes[end] & 0xc0) === 0x80) end--;
  if (bytes[end] === 0x0a && bytes[end - 1] === 0x0d) end--;
  return bytes.subarray(0, end);
}

// A value's bytes, and the two notations in which they can be edited.

export const maxValueBytes = 3 << 19;

export const bytesOf = ({ value = "", value_base64: base64 }) =>
  base64 ? Uint8Array.from(atob(base64), (c) => c.charCodeAt(0)) : new TextEncoder().encode(value);

// A text box turns every line ending into LF, so text must keep to LF or to CRLF
// if an edit is to leave its other bytes alone.
function asText(bytes) {
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    return undefined;
  }
  const newline = text.includes("\r") ? "\r\n" : "\n";
  const lines = text.split(newline);
  if (lines.some((line) => /[\0-\x08\n-\x1f]/.test(line))) return undefined;
  return { notation: "text", source: lines.join("\n"), parse: (source) => new TextEncoder().encode(source.replaceAll("\n", newline)) };
}

function asHex(bytes) {
  const source = Array.from(bytes, (byte, i) => byte.toString(16).padStart(2, "0") + (i % 16 === 15 ? "\n" : " ")).join("").trimEnd();
  return { notation: "hex", source, parse: parseHex };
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

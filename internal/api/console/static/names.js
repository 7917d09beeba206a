// A key is any bytes. Here it is a string in which each byte that is not part of valid
// UTF-8 is a lone surrogate, U+DC80 to U+DCFF. No text has those, so none is mistaken for it.

const firstStray = 0xdc00;
const stray = /([\udc80-\udcff])/u;
const character = /%[0-7].|%[cd].%[89ab].|%e.(?:%[89ab].){2}|%f.(?:%[89ab].){3}|%../g;

export const hex = (byte) => byte.toString(16).padStart(2, "0");
export const fromBase64 = (base64) => Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));
const percent = (bytes) => Array.from(bytes, (byte) => `%${hex(byte)}`).join("");
const strayByte = (surrogate) => surrogate.charCodeAt(0) - firstStray;

export const isText = (name) => !stray.test(name);

export const encodeName = (name) =>
  String(name).split(stray).map((part, i) => (i % 2 ? percent([strayByte(part)]) : encodeURIComponent(part.toWellFormed()))).join("");

export const decodeName = (encoded) =>
  encoded.replace(/(?:%[0-9a-f]{2})+/gi, (run) => run.toLowerCase().replace(character, decodeCharacter));

function decodeCharacter(encoded) {
  try {
    return decodeURIComponent(encoded);
  } catch {
    return encoded.replace(/%(..)/g, (_, digits) => String.fromCharCode(firstStray + parseInt(digits, 16)));
  }
}

export const nameFromBase64 = (base64) => decodeName(percent(fromBase64(base64)));

// keyOf returns the key of an item or a change.
export const keyOf = ({ key, key_base64: base64 }) => key ?? nameFromBase64(base64);

// spell writes a name for people to read, with \xff for a byte that does not print, and
// for a backslash that would look like the start of one.
export const spell = (name) => name.replace(/[\0-\x1f\x7f\udc80-\udcff]|\\(?=x[0-9a-f]{2})/gu, (c) => `\\x${hex(c.charCodeAt(0) & 0xff)}`);

// unspell reads a name back. A field has to hold it spelled, since it would drop a line break.
export const unspell = (spelled) => decodeName(encodeName(spelled).replace(/%5Cx([0-9a-f]{2})/g, "%$1"));

// The node orders names by their bytes, and JavaScript would order them by UTF-16.
export function byBytes(a, b) {
  const bytes = (name) => encodeName(name).replace(/%(..)/g, (_, digits) => String.fromCharCode(parseInt(digits, 16)));
  return bytes(a) < bytes(b) ? -1 : 1;
}

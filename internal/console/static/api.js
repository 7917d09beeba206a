// The node's HTTP API.

// A node answers within 5 seconds, even if only to say that it cannot serve.
const patienceMs = 8000;
const tokenItem = "latchkey-token";

export const token = {
  get: () => sessionStorage.getItem(tokenItem),
  set: (value) => sessionStorage.setItem(tokenItem, value),
  forget: () => sessionStorage.removeItem(tokenItem),
};

// A Problem is an error of the API, or has the code "unreachable".
export class Problem extends Error {
  constructor({ code, detail }) {
    super(detail);
    this.code = code;
  }
}

// The API refuses empty parameters, so they are left out.
const query = (params) =>
  Object.entries(params)
    .filter(([name, value]) => value !== undefined && (value !== "" || name === "prefix"))
    .map(([name, value], i) => `${i ? "&" : "?"}${name}=${encodeURIComponent(value)}`)
    .join("");

export async function request(path, params = {}, { signal, timeoutMs = patienceMs, ...options } = {}) {
  // A header is a string of bytes.
  const bearer = token.get() && String.fromCharCode(...new TextEncoder().encode(token.get()));
  const response = await fetch(path + query(params), {
    ...options,
    headers: bearer ? { Authorization: `Bearer ${bearer}` } : {},
    credentials: "omit", // Or a 401 would open the browser's own password box.
    cache: "no-store",
    signal: AbortSignal.any([signal, AbortSignal.timeout(timeoutMs)].filter(Boolean)),
  }).catch(() => {
    throw new Problem({ code: "unreachable", detail: "the node does not answer" });
  });
  if (response.ok) return response;
  throw new Problem(await response.json().catch(() => ({ code: "unreachable", detail: `a proxy answers ${response.status} for the node` })));
}

export const json = async (...call) => (await request(...call)).json();

export const text = async (...call) => (await request(...call)).text();

// readKey returns a key's item, with its value and TTL, or undefined. A key sorts
// first among those that begin with it.
export async function readKey(key) {
  const { items } = await json("v1/kv", { prefix: key, limit: 1 });
  return items.find((item) => item.key === key);
}

// write sends one operation as a batch, whose paths are in its body. In a URL, the
// browser would resolve the names "." and "..", however they were escaped.
export async function write(method, space, name, params = {}, value = new Uint8Array()) {
  const line = `${method} /v1/${space}/${encodeURIComponent(name)}${query(params)} ${value.length}\n`;
  const result = await text("v1/batch", {}, { method: "POST", body: new Blob([line, value, "\n"]) }).catch((error) => {
    if (error instanceof Problem && error.code !== "unreachable") throw error;
    throw new Problem({ code: "outcome_unknown", detail: "the node did not answer, so this may or may not have taken effect; it is safe to try again" });
  });
  const status = Number(result.split(" ", 2)[1]);
  const answer = JSON.parse(result.slice(result.indexOf("\n")));
  if (status >= 400) throw new Problem(answer);
  return answer;
}
